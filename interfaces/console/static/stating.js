// Where a person states a claim of their own. It starts from what is agreed.

import { h } from "./dom.js";
import { labelled, remember } from "./forms.js";
import { name } from "./words.js";

const NUMBER = /^(?:\+|(-))?(?=\.?\d)0*(\d*)((?:\.\d+)?(?:e[+-]?\d+)?)$/i;

function control({ type, of, required, value }) {
  // An input would drop an agreed text's line ends.
  if (type === "note" || /[\r\n]/.test(value)) return h("textarea", { required });
  const choices = type === "boolean" ? [true, false] : type === "choice" && of;
  if (!choices) return h("input", { required, spellcheck: "false", autocapitalize: "off" });
  const options = ["", ...choices].map((each) => new Option(each, each));
  return h("select", { required }, options);
}

/** A number goes as one, digit for digit: as text, 104.375 could also mean 104,375. */
function spell(type, key, typed) {
  const text = typed.trim();
  const refuse = (advice) => {
    throw Object.assign(new Error(`Write ${key} ${advice}.`), { definite: true });
  };
  if (type === "number") {
    const [, minus, whole, rest] = text.match(NUMBER) ?? refuse("in digits, like 1234.5 or -0.25");
    return `${minus ?? ""}${whole || 0}${rest}`;
  }
  if (type === "set" && !isList(text)) refuse('as a list, like ["a", "b"]');
  return type === "set" ? text : JSON.stringify(typed);
}

function isList(text) {
  try {
    return Array.isArray(JSON.parse(text));
  } catch {
    return false;
  }
}

function fromForm(event, fields) {
  const parts = fields.map((field) => {
    const { name: key, type, required, value } = field;
    const input = control(field);
    const initial = value === null ? "" : type === "set" ? JSON.stringify(value) : String(value);
    const hint = ` (${type === "set" ? "a JSON list" : type}${required ? "" : ", optional"})`;
    const spelled = () => {
      const untouched = input.value === initial.replace(/\r\n?/g, "\n");
      return untouched ? JSON.stringify(value) : spell(type, key, input.value);
    };
    return {
      clear: remember(input, [event, "field", key], initial),
      element: labelled([name(key), hint], input),
      member: () => input.value.trim() && `${JSON.stringify(key)}: ${spelled()}`,
    };
  });
  const members = () => parts.map((part) => part.member()).filter(Boolean);
  return {
    boxes: parts.map((part) => part.element),
    text: () => `{${members().join(", ")}}`,
    clear: () => parts.forEach((part) => part.clear()),
  };
}

function asJson(event, template) {
  const rows = String(Math.min(template.split("\n").length + 1, 16));
  const box = h("textarea", { class: "code", rows, required: true, spellcheck: "false" });
  return {
    clear: remember(box, [event, "claim"], template),
    boxes: labelled("The claim, as JSON. Replace each ? with a value", box),
    text: () => box.value,
  };
}

/** `text()` is the claim as JSON. */
export function statedClaim(event, { fields, text }) {
  const { boxes, ...rest } = fields ? fromForm(event, fields) : asJson(event, text);
  const legend = h("legend", { class: "unseen" }, "Your claim");
  return { ...rest, element: h("fieldset", {}, legend, boxes) };
}
