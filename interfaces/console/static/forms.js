// What the forms that sign something share.

import { fill, h } from "./dom.js";

// Kept for as long as the page is open, whatever is redrawn or visited in between.
const drafts = new Map();

export function textBox(key, label, attributes = {}) {
  const id = JSON.stringify(key);
  const box = h("textarea", { rows: "2", required: true, ...attributes });
  box.value = drafts.get(id) ?? "";
  box.addEventListener("input", () => {
    drafts.set(id, box.value);
    box.setCustomValidity(box.value.trim() ? "" : "Please fill in this field.");
  });
  const clear = () => {
    drafts.delete(id);
    box.value = "";
  };
  return { box, clear, element: h("label", { class: "box" }, h("span", {}, label), box) };
}

export function option(value, ...label) {
  const radio = h("input", { type: "radio", name: "choice", value, required: true });
  return h("label", { class: "option" }, radio, h("span", {}, label));
}

/** Runs `sign` once at a time. A refusal is shown in the form, which keeps what was typed. */
export function signingForm(label, children, button, sign) {
  const problem = h("p", { class: "problem", role: "alert" });
  const form = h("form", { "aria-label": label, autocomplete: "off" }, children, problem, button);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(problem);
    try {
      await sign(new FormData(form).get("choice"));
    } catch (error) {
      const refused = error.status < 500;
      fill(problem, refused ? "Not recorded. " : "It may or may not be recorded. ", error.message);
    } finally {
      form.ariaBusy = null;
      dispatchEvent(new Event("refresh"));
    }
  });
  return form;
}

/** For a row that `reconcile` keeps only because of what was typed in it. */
export function lockWhenGone(row, text) {
  const lock = () => {
    row.querySelector("form > button").disabled = true;
    fill(row.querySelector("form > .problem"), text);
  };
  row.addEventListener("gone", lock, { once: true });
  return row;
}
