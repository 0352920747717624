// The form in which a person asks an event's witnesses again.

import { post } from "./api.js";
import { h } from "./dom.js";
import { cardForm, labelled, remember } from "./forms.js";

/** `shown()` is the status on screen. Only someone who `mayRule` can change the question. */
export function reopeningForm(event, shown, mayRule, person, reopened) {
  const question = h("textarea", { rows: "1" });
  const forget = remember(question, [event, "question"]);
  const effects = [
    "The witnesses are asked again, under the policy's newest version.",
    "Earlier testimony and any ruling stop counting. Attempts and denials stay.",
    mayRule && "A new question ends every request, and may bar you from approving.",
  ].filter(Boolean);
  const items = effects.map((line) => h("li", {}, line));
  return cardForm({
    key: `reopen ${event}`,
    summary: "Reopen…",
    label: `Reopening of ${event}`,
    prompt: "Why",
    person,
    options: [
      h("ul", { class: "bullets" }, items),
      mayRule && labelled("A new question (optional)", question),
    ],
    sign: async (_, reason) => {
      const { seen, round: number, ruling } = shown();
      const asked = (mayRule && question.value.trim()) || null;
      const values = { event, seen, number, ruling: ruling?.index ?? null, reason };
      const receipt = await post("reopen", { ...values, question: asked });
      forget();
      reopened();
      return { ...receipt, note: `Round ${number + 1} has begun.` };
    },
  });
}
