// What the forms that sign something share.

import { fill, h, tell } from "./dom.js";
import { SLOW_MS, refresh } from "./live.js";
import { name } from "./words.js";

// Kept for as long as the page is open, whatever is redrawn or visited in between.
const drafts = new Map();

/** Has a control remember what was typed in it. Returns what makes it forget. */
export function remember(control, key, initial = "") {
  const id = JSON.stringify(key);
  control.value = drafts.get(id) ?? initial;
  control.addEventListener("input", () => drafts.set(id, control.value));
  return () => {
    drafts.delete(id);
    control.value = initial;
  };
}

export const labelled = (label, control) =>
  h("label", { class: "box" }, h("span", {}, label), control);

export function reasonBox(key, label = "Reason") {
  const box = h("textarea", { rows: "2", required: true });
  box.addEventListener("input", () =>
    box.setCustomValidity(box.value.trim() ? "" : "Please fill in this field."),
  );
  return { box, clear: remember(box, key), element: labelled(`${label} (signed, and kept)`, box) };
}

export function option(value, title, ...effect) {
  const radio = h("input", { type: "radio", name: "choice", value, required: true });
  return h("label", { class: "option" }, radio, h("span", {}, h("b", {}, title), effect));
}

/**
 * Runs `sign` once at a time, and says how it is going. A refusal is shown in the form, which keeps
 * what was typed, or in a message if the form has left the screen.
 */
export function signingForm(label, children, button, sign) {
  const problem = h("p", { class: "problem", role: "alert" });
  const progress = h("p", { class: "quiet", role: "status" });
  const parts = [children, problem, button, progress];
  const form = h("form", { "aria-label": label, autocomplete: "off" }, parts);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(problem);
    fill(progress, "Signing…");
    const waiting = "No answer yet. It may still be recorded, so do not sign it elsewhere.";
    const slow = setTimeout(() => fill(progress, waiting), SLOW_MS);
    try {
      await sign(new FormData(form, event.submitter).get("choice"));
    } catch (error) {
      const outcome = error.status < 500 ? "Not recorded. " : "It may or may not be recorded. ";
      if (form.checkVisibility()) fill(problem, outcome, error.message);
      else tell("bad", name(label), ": ", outcome, error.message);
    } finally {
      clearTimeout(slow);
      fill(progress);
      form.ariaBusy = null;
      refresh();
    }
  });
  return form;
}

/** Why the person is offered no form. Like the forms, it is hidden on a read-only ledger. */
export const cannot = (...why) => h("p", { class: "quiet signing" }, why);

/** One item of a list: a heading of this `level` with its tags, and then the rest. */
export const card = (level, title, tags, ...rest) =>
  h("li", {}, h(level, {}, h("bdi", { class: "title" }, title), tags), rest);

/** A card's form, folded away. `sign(choice, reason)` answers with the entry that it made. */
export function cardForm({ key, summary, label, prompt, person, options, sign }) {
  const reason = reasonBox([key], prompt);
  const choices = h("fieldset", {}, h("legend", { class: "unseen" }, label), options);
  const button = h("button", { class: "primary" }, "Sign as ", name(person.name));
  const form = signingForm(label, [choices, reason.element], button, async (choice) => {
    const { index, note } = await sign(choice, reason.box.value);
    reason.clear();
    form.dataset.signed = index;
    if (form.isConnected) document.getElementById("view").focus({ preventScroll: true });
    tell("good", name(label), `: recorded as entry ${index}. `, note);
  });
  return folding(summary, form);
}

/** A form under its summary. It is open if a choice was made or its reason begun. */
export function folding(summary, form) {
  const reason = [...form.querySelectorAll("textarea")].at(-1);
  const open = Boolean(reason?.value) || form.querySelector("input:checked") !== null;
  return h("details", { class: "signing", open }, h("summary", {}, summary), form);
}
