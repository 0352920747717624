// What would follow from signing. A form is signed only with the preview of what it holds.

import { button, fill, h } from "./dom.js";
import { phrase } from "./phrases.js";
import { bullets } from "./words.js";

const TYPING_MS = 300;

/** `ask()` gives the server's preview, and `draw(found)` anything that goes with its effects. */
export function previewFor(signButton, ask, draw = () => null) {
  const element = h("div", { class: "preview", role: "status" });
  let [asked, foreseen] = [0, null];

  /** The last one stays until the next has come, so that the form does not jump. */
  async function show(pause = 0) {
    const mine = ++asked;
    signButton.disabled = true;
    element.classList.add("quiet");
    await new Promise((resume) => setTimeout(resume, pause));
    if (mine !== asked) return;
    const found = await ask().catch((error) => ({ error }));
    if (mine !== asked) return;
    element.classList.remove("quiet");
    foreseen = found.foreseen;
    signButton.disabled = !foreseen || element.closest(".outdated") !== null;
    fill(element, foreseen ? effects(found) : notReady(found.error));
  }

  const effects = (found) => [
    h("b", {}, "If you sign"),
    bullets(found.effects.map(phrase)),
    draw(found),
  ];
  const notReady = ({ message, definite }) => [
    `Not ready to sign. ${message} `,
    !definite && button("Try again", () => show(), { class: "link" }),
  ];

  /** If what would follow has changed, the new preview is shown beside the refusal. */
  const sign = (send) =>
    send(foreseen).catch((error) => {
      if (error.code === "unforeseen") show();
      throw error;
    });

  signButton.disabled = true;
  element.addEventListener("renew", () => asked > 0 && show());
  return { element, show, typed: () => show(TYPING_MS), sign };
}
