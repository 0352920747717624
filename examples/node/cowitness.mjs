// Signs and gates over cowitness's HTTP API. The records and digests are in specs/formats.md.
import { createHash, createHmac, createPublicKey, randomBytes, sign } from "node:crypto";

const fail = (code, message) => { throw Object.assign(new Error(message), { code }); };
const encode = (data, kind = "base64") => Buffer.from(data).toString(kind);
const decode = (text) => Buffer.from(text, "base64");
const pae = (type, text) => `DSSEv1 ${type.length} ${type} ${Buffer.byteLength(text)} ${text}`;

function canonical(value) { // RFC 8785 in NFC. It throws for what JSON would lose, such as NaN.
  if (typeof value === "string") return JSON.stringify(value.normalize());
  if (value === null || typeof value === "boolean" || Number.isFinite(value)) return `${value}`;
  if (Array.isArray(value)) return `[${Array.from(value, canonical)}]`;
  if ({}.toString.call(value) !== "[object Object]") fail("bad-json", `JSON cannot hold ${value}`);
  const members = Object.entries(value).filter(([, item]) => item !== undefined)
    .map(([name, item]) => [name.normalize(), item]).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map((member) => member.map(canonical).join(":"))}}`;
}

function parseEntry({ entry }) {
  const [header, type, signer, payload] = decode(entry).toString().split("\n");
  const id = createHash("sha256").update(signer.split(/[: ]/)[1], "hex").update(pae(type, payload));
  const index = Number(header.split(" ")[1]);
  return { id: id.digest("hex"), index, type, record: JSON.parse(payload) };
}

export async function takePart({ url, event, by, privateKey }) {
  const checkpoint = await fetch(`${url}/v1/checkpoint`, { signal: AbortSignal.timeout(30e3) });
  const [origin] = (await checkpoint.text()).split("\n");
  const { x } = createPublicKey(privateKey).export({ format: "jwk" });
  const key = `ed25519:${decode(x).toString("hex")}`;
  function signed(kind, record) {
    const rulebook = record.any_claim ? 3 : 1; // the first that has all of the record's fields
    const type = `application/vnd.cowitness.${kind}.v${rulebook}+json`;
    const payload = canonical({ origin, by, ...record });
    return { type, payload, sig: sign(null, Buffer.from(pae(type, payload)), privateKey) };
  }
  async function call(path, body) {
    const token = signed("read-token", { key, expires: Math.ceil(Date.now() / 1000) + 600 });
    const bearer = [token.payload, token.sig].map((part) => encode(part, "base64url")).join(".");
    const response = await fetch(`${url}/v1/${path}`, {
      method: body ? "POST" : "GET", body: JSON.stringify(body), signal: AbortSignal.timeout(90e3),
      headers: { authorization: `Bearer ${bearer}`, "content-type": "application/json" },
    });
    const answer = await response.json();
    return response.ok ? answer : fail(answer.code, answer.detail);
  }

  const subject = `event:${event.normalize()}`;
  const { files, registry } = await call("files/read", { subjects: [subject] });
  const manifest = parseEntry(files[0].entries[0] ?? fail("unknown-event", `No event ${event}`));
  // Testimony answers the last reopening if there is one, under the policy as it was then.
  const round = files[0].entries.map(parseEntry).findLast(({ type }) => /reopening/.test(type))
    ?? manifest;
  const version = registry.map(parseEntry).findLast(({ index, record }) =>
    index < round.index && record.policy?.name === manifest.record.policy)?.record.policy;
  const { content } = await call("content/read", { wanted: [[subject, manifest.record.salt]] });
  const salt = decode(content[manifest.record.salt] ?? fail("erased", `${event} was erased`));
  const mac = (purpose, value) =>
    createHmac("sha256", salt).update(`cowitness/${purpose}\n${canonical(value)}`).digest("hex");

  async function submit(kind, record, document) {
    const digest = document && mac("content", document);
    const { type, payload, sig } = signed(kind, { event, content: digest, ...record });
    const signatures = [{ keyid: key, sig: encode(sig) }];
    const envelope = { payloadType: type, payload: encode(payload), signatures };
    const content = document && { [digest]: encode(canonical(document)) };
    // With `spoken`, a second and different claim is refused, and so cannot equivocate.
    const { acks } = await call("statements", { statements: [{ envelope, content, spoken: 0 }] });
    if (!decode(acks[0].entry).includes(sig.toString("hex"))) fail("wrong-ack", "Not our entry");
    return parseEntry(acks[0]).id;
  }

  async function attest(claim) { // Under a form, fields are dotted paths, and notes have no digest.
    const form = Object.entries(version?.fields ?? {});
    const voted = form.some(([, spec]) => spec.type)
      ? form.filter(([, spec]) => spec.type !== "note")
        .map(([name]) => [name, name.split(".").reduce((inner, part) => inner?.[part], claim)])
      : Object.entries(claim);
    const fields = Object.fromEntries(voted.filter(([, value]) => value !== undefined)
      .map(([name, value]) => [name, mac("field", [name, value])]));
    return submit("recollection", { manifest: round.id, fields }, { claim });
  }

  // Any error before `act` stops it. `anyClaim` is for a policy that lists no actions.
  async function gate({ action, policy, args, anyClaim, wait = 0 }, act) {
    const status = await call(`status?${new URLSearchParams({ event, wait })}`);
    const authorisation = await submit("authorisation", {
      action, policy, nonce: randomBytes(16).toString("hex"), any_claim: anyClaim || undefined,
      receipt: status.receipt?.statement, claim: status.claim_digest ?? undefined,
    }, args && { arguments: args });
    let result = "failed";
    try {
      await act(status.claim);
      result = "done";
    } finally {
      await submit("outcome", { authorisation, result }).catch((error) =>
        fail("outcome-unrecorded", `${action} ran (${result}) and is in doubt: ${error.message}`));
    }
  }
  return { attest, gate };
}
