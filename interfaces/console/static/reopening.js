// The form in which a person asks an event's witnesses again.

import { post } from "./api.js";
import { h } from "./dom.js";
import { folding, labelled, reasonBox, remember, signingForm } from "./forms.js";
import { previewFor } from "./preview.js";
import { name } from "./words.js";

/** Someone who `mayReword` can change the question. */
export function reopeningForm({ event, seen }, mayReword, person, signed) {
  const question = h("textarea", { rows: "1" });
  const forget = remember(question, [event, "question"]);
  const reason = reasonBox([event, "reopening"], "Why");
  const button = h("button", { class: "primary" }, "Sign as ", name(person.name), ": reopen");
  const values = () => ({ event, question: (mayReword && question.value.trim()) || null });
  const preview = previewFor(button, () => post("preview_reopening", values()));

  async function sign() {
    const given = { ...values(), seen, reason: reason.box.value };
    const receipt = await preview.sign((foreseen) => post("reopen", { ...given, foreseen }));
    forget();
    reason.clear();
    await signed("reopening", receipt);
  }

  question.addEventListener("input", preview.typed);
  const asked = mayReword && labelled("A new question (optional)", question);
  const parts = [asked, reason.element, preview.element];
  const element = folding("Reopen…", signingForm(`Reopening of ${event}`, parts, button, sign));
  element.addEventListener("toggle", () => element.open && preview.show());
  return h("div", { class: "reopening" }, element);
}
