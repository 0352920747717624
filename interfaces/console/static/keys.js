// A person's keys on the hosted console: adding a device, removing a key, and signing out.

import { get, post, sessionKey, signOut } from "./api.js";
import { fill, h, reconcile, tell } from "./dom.js";
import { actionButton } from "./entrance.js";
import { card, folding, signingForm } from "./forms.js";
import { page } from "./lists.js";
import { refresh } from "./live.js";
import { newInvitationKey } from "./passkeys.js";
import { qrCode } from "./qr.js";
import { name, notice, quiet, tag, when } from "./words.js";

const KINDS = { passkey: "Passkey", ed25519: "Command-line key", invitation: "Unused invitation" };

function keyCard(key) {
  const [title, isOwn] = [key.label ?? KINDS[key.kind], key.key === sessionKey()];
  const isElsewhere = key.site && key.site !== location.origin;
  const tags = [isOwn && tag("signed in with this", "good"), key.ended !== null && tag("ended")];
  const facts = quiet(
    [key.label && `${KINDS[key.kind]} `, h("code", {}, key.id)],
    [isElsewhere && [" for ", name(key.site)], ", added ", when(key.added)],
  );
  if (key.ended !== null) return card("h3", title, tags, facts);
  const effect = h(
    "p",
    { class: "effect" },
    "It will no longer sign or sign in, and any unused invitation ends with it. ",
    "What it has signed still counts: if it was stolen, tell an admin too. ",
    isOwn && h("b", {}, "This signs you out."),
  );
  const remove = h("button", { class: "primary danger" }, "Remove this key");
  const form = signingForm(`Remove ${title}`, effect, remove, async () => {
    const { index } = await post("remove_key", { key: key.id });
    tell("good", name(title), `: removed at entry ${index}.`);
  });
  return card("h3", title, tags, facts, folding("Remove…", form));
}

export function keysView() {
  const list = h("ul", { class: "cards", "aria-label": "Keys" });
  const invitation = h("div", { class: "invitation" });
  let offered = null;

  async function addDevice() {
    const { key, secret } = await newInvitationKey();
    const { index } = await post("add_device", { key });
    const link = `${location.origin}${location.pathname}#/invitation/${secret}`;
    const copy = (control) =>
      navigator.clipboard.writeText(link).then(() => fill(control, "Copied"));
    fill(
      invitation,
      notice("warn", "Open this on your other device. Whoever opens it first can sign as you."),
      qrCode(link),
      h("p", {}, h("code", {}, link)),
      actionButton("Copy the link", copy, {}),
    );
    offered = index;
    refresh();
  }

  async function read({ size }) {
    const { items } = await get("keys");
    reconcile(list, items, "id", keyCard);
    if (offered !== null && size > offered && !items.some(({ index }) => index === offered)) {
      fill(invitation); // it was used or withdrawn
    }
  }

  const parts = [
    h("p", {}, "Each of these signs as you. With a second device, losing one locks no one out."),
    actionButton("Add a device", addDevice),
    invitation,
    h("h2", {}, "Keys"),
    list,
    actionButton("Sign out", signOut, {}),
  ];
  return { ...page("Your keys", parts), read };
}
