// Marking where a text differs from the texts beside it.

import { h } from "./dom.js";
import { number } from "./words.js";

const TOKEN = /[\p{L}\p{N}\p{M}_]+|[^]/gu;
const MOST_TOKENS = 4000;
const MOST_RIVALS = 16;
const CONTEXT = 200;

const tokens = (text) => text.match(TOKEN) ?? [];

/** `text`, with the words marked that not all of `others` share. */
export function marked(text, others) {
  const own = tokens(text);
  const unlike = new Set(others.filter((other) => other !== text));
  const rivals = [...unlike].slice(0, MOST_RIVALS).map(tokens);
  if (!rivals.length) return folded(text);

  const shortest = Math.min(own.length, ...rivals.map((rival) => rival.length));
  const shared = (at) => rivals.every((rival) => rival.at(at) === own.at(at));
  let start = 0;
  let end = 0;
  while (start < shortest && shared(start)) start += 1;
  while (start + end < shortest && shared(-1 - end)) end += 1;

  const middle = (all) => all.slice(start, all.length - end);
  return [
    folded(own.slice(0, start).join("")),
    markWords(middle(own), rivals.map(middle)),
    folded(own.slice(own.length - end).join("")),
  ];
}

function markWords(words, rivals) {
  if (!words.length) return h("mark", { class: "gap", title: "Another has more here" });
  const flags = words.map(() => false);
  for (const rival of rivals) {
    const left = new Map();
    for (const word of rival) left.set(word, (left.get(word) ?? 0) + 1);
    const extra = words.map((word) => left.set(word, (left.get(word) ?? 0) - 1).get(word) < 0);
    // With no word of its own, it differs by their order or by what it lacks.
    const whole = words.length > MOST_TOKENS || !extra.includes(true);
    extra.forEach((flag, at) => (flags[at] ||= flag || whole));
  }
  const runs = [];
  words.forEach((word, at) => {
    if (flags[at] !== flags[at - 1]) runs.push({ differs: flags[at], text: "" });
    runs.at(-1).text += word;
  });
  return runs.map(({ differs, text }) => (differs ? h("mark", {}, folded(text)) : folded(text)));
}

/** A long stretch shows its two ends, so that it cannot bury a difference. */
export function folded(text) {
  if (text.length < 5 * CONTEXT) return text;
  const whole = (at) => (text.codePointAt(at - 1) > 0xffff ? at + 1 : at);
  const [from, to] = [whole(CONTEXT), whole(text.length - CONTEXT)];
  const unfold = ({ currentTarget }) => {
    const shown = h("span", { tabindex: "-1" }, text.slice(from, to));
    currentTarget.replaceWith(shown);
    shown.focus({ preventScroll: true });
  };
  const label = `Show ${number(to - from)} more characters`;
  const button = h("button", { type: "button", class: "link unfold", onclick: unfold }, label);
  return [text.slice(0, from), button, text.slice(to)];
}
