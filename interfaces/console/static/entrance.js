// The hosted console's pages for someone without a session: signing in, and an invitation.

import { keepSession, post, sessionKey } from "./api.js";
import { button, fill, h, tell } from "./dom.js";
import { labelled } from "./forms.js";
import { hasPasskeys, invitationKey, makePasskey, touch } from "./passkeys.js";
import { heading, name, notice, quiet, when } from "./words.js";

const NO_PASSKEYS =
  "This browser cannot use passkeys. Tap the link in your message again, and open it in Safari, " +
  "Chrome, Edge or Firefox rather than inside the chat app.";
const UNUSABLE = {
  used: [
    "This invitation has been used",
    "If that was you, sign in. If not, tell an admin at once: someone else may be signing as you.",
  ],
  lapsed: [
    "This invitation has lapsed",
    "It lasted three days, or was withdrawn or replaced. Ask for a new one.",
  ],
  unknown: ["This link is no invitation", "It may be mistyped or cut short. Copy the whole link."],
};

const entrance = (title, ...parts) => h("article", { class: "entrance" }, heading(title), parts);

/** A button that runs `act` once at a time, and says below itself why that failed. */
export function actionButton(text, act, attributes = { class: "primary" }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const onclick = async () => {
    control.disabled = true;
    fill(problem);
    await act(control).catch((error) => fill(problem, error.message));
    control.disabled = false;
  };
  const control = button(text, onclick, attributes);
  return h("div", {}, control, problem);
}

/** Calls `enter` once there is a session. */
export function signInPage(enter) {
  async function signIn() {
    const { nonce, options } = await post("challenge");
    keepSession(await post("session", { nonce, credential: await touch(options) }));
    await enter();
  }
  return entrance(
    "Sign in",
    sessionKey() && notice("warn", "Your session has ended, or its passkey no longer counts."),
    h("p", {}, "Signing in lets you read. Whatever you approve or rule takes a touch of its own."),
    hasPasskeys() ? actionButton("Sign in with a passkey", signIn) : notice("bad", NO_PASSKEYS),
    quiet("No passkey yet? Open your invitation's link, or ask an admin for one."),
  );
}

/** `secret` is from the link. It stays in this page, and only its public half is sent. */
export async function invitationPage(secret, enter) {
  if (!hasPasskeys()) return entrance("Open this in another browser", notice("bad", NO_PASSKEYS));
  let own, found;
  try {
    own = await invitationKey(secret);
    found = own ? await post("invitation", { key: own.key }) : { state: "unknown" };
  } catch (error) {
    const advice = h("p", {}, "The link has not been used up. Open it again.");
    return entrance("The invitation could not be opened", notice("bad", error.message), advice);
  }
  if (found.state !== "good") {
    const [title, advice] = UNUSABLE[found.state];
    return entrance(title, h("p", {}, advice), h("a", { href: "#/" }, "Sign in"));
  }
  const [device] = navigator.userAgent.match(/iPhone|iPad|Android|Mac|Windows/) ?? [""];
  const label = h("input", { value: device, maxlength: "40", autocomplete: "off" });
  let created = null;

  async function accept(control) {
    const { key, sign } = own;
    created ??= await makePasskey(found.options);
    fill(control, "Confirm with the new passkey"); // Safari may want another tap before a touch
    const consent = await touch(await post("consent", { key, created }));
    const terms = { key, created, consent, label: label.value.trim() || null };
    const { statement, message } = await post("acceptance", terms);
    keepSession(await post("accept", { key, statement, signature: await sign(message) }));
    await enter();
    tell("good", "Your passkey is ready, and you are signed in.");
  }

  return entrance(
    "Make your passkey",
    h("p", {}, "You are invited to sign as ", h("b", {}, name(found.name)), "."),
    h("p", {}, "Your device asks twice for your fingerprint, face or PIN. Nothing else is needed."),
    labelled("A name for this device (optional, and kept)", label),
    actionButton("Make a passkey", accept),
    quiet("The link works once, until ", when(found.expires), "."),
  );
}
