// The form in which a person asks an event's witnesses again.

import { post } from "./api.js";
import { h } from "./dom.js";
import { cardForm, labelled, remember } from "./forms.js";
import { bullets } from "./words.js";

/** `shown()` is the status on screen. Someone who `mayReword` can change the question. */
export function reopeningForm(event, shown, mayReword, person, reopened) {
  const question = h("textarea", { rows: "1" });
  const forget = remember(question, [event, "question"]);
  const effects = [
    "The witnesses are asked again, under the policy's newest version.",
    "Earlier testimony and any ruling stop counting. Attempts and denials stay.",
    mayReword && "A new question ends every request, and may bar you from approving.",
  ];
  return cardForm({
    key: `reopen ${event}`,
    summary: "Reopen…",
    label: `Reopening of ${event}`,
    prompt: "Why",
    person,
    options: [bullets(effects), mayReword && labelled("A new question (optional)", question)],
    sign: async (_, reason) => {
      const { seen, round: number, ruling } = shown();
      const asked = (mayReword && question.value.trim()) || null;
      const values = { event, seen, number, ruling: ruling?.index ?? null, reason };
      const receipt = await post("reopen", { ...values, question: asked });
      forget();
      reopened();
      return { ...receipt, note: `Round ${number + 1} has begun.` };
    },
  });
}
