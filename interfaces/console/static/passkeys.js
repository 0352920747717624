// The browser's passkeys, and the one-time key of an invitation. Bytes travel as base64url.
// WebAuthn's own JSON methods are not used: Safari 17 and some password managers lack them.

const ED25519 = { name: "Ed25519" };
const SEED_BYTES = 32;
const EXPLANATIONS = {
  NotAllowedError: "The passkey was not used: it was cancelled, or this device does not have it.",
  InvalidStateError: "This device has a passkey of yours already. Open the link on another.",
};

const decode = (text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encode = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const withId = (each) => ({ ...each, id: decode(each.id) });

export const hasPasskeys = () => "PublicKeyCredential" in window;

async function ceremony(method, options, decoded) {
  const publicKey = { ...options, ...decoded, challenge: decode(options.challenge) };
  try {
    return await navigator.credentials[method]({ publicKey });
  } catch (error) {
    // With a status below 500, a form says that nothing was recorded.
    throw Object.assign(new Error(EXPLANATIONS[error.name] ?? error.message), { status: 400 });
  }
}

/** Asks for one touch, and returns the assertion. */
export async function touch(options) {
  const allowCredentials = options.allowCredentials.map(withId);
  const { id, response } = await ceremony("get", options, { allowCredentials });
  const parts = ["authenticatorData", "clientDataJSON", "signature"];
  return { id, response: Object.fromEntries(parts.map((part) => [part, encode(response[part])])) };
}

export async function makePasskey(options) {
  const [user, excludeCredentials] = [withId(options.user), options.excludeCredentials.map(withId)];
  const { id, response } = await ceremony("create", options, { user, excludeCredentials });
  return { id, response: { publicKey: encode(response.getPublicKey()) } };
}

/** A `secret` for a link, which is a seed and then its public `key`, in hex. */
export async function newInvitationKey() {
  const { privateKey } = await crypto.subtle.generateKey(ED25519, true, ["sign", "verify"]);
  const { d, x } = await crypto.subtle.exportKey("jwk", privateKey);
  const digits = [...decode(d), ...decode(x)].map((byte) => byte.toString(16).padStart(2, "0"));
  return { key: x, secret: digits.join("") };
}

/** The public `key` in a link's secret, and what can `sign` with it. Null if it is mistyped. */
export async function invitationKey(secret) {
  const subtle = crypto.subtle;
  try {
    const bytes = secret.match(/[0-9a-f]{2}/gi).map((digits) => parseInt(digits, 16));
    const [d, x] = [bytes.slice(0, SEED_BYTES), bytes.slice(SEED_BYTES)].map(encode);
    const jwk = { kty: "OKP", crv: "Ed25519", x };
    const own = await subtle.importKey("jwk", { ...jwk, d }, ED25519, false, ["sign"]);
    const known = await subtle.importKey("jwk", jwk, ED25519, false, ["verify"]);
    const sign = async (message) => encode(await subtle.sign(ED25519, own, decode(message)));
    const fits = await subtle.verify(ED25519, known, decode(await sign(x)), decode(x));
    return fits ? { key: x, sign } : null;
  } catch (error) {
    if (error.name === "NotSupportedError") throw new Error("This browser is too old.");
    return null;
  }
}
