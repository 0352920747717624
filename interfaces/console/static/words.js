// Small pieces of wording that every view shares.

import { fill, h } from "./dom.js";

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

export const number = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;
export const utc = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;
export const tag = (text, tone = "") => h("span", { class: `tag ${tone}` }, text);
export const eventHref = (event) => `#/event/${encodeURIComponent(event)}`;

/** A name in a box of its own direction, so that it cannot reorder the words around it. */
export const name = (text) => h("bdi", {}, text);
export const names = (texts) => texts.map((text, at) => [at > 0 && ", ", name(text)]);

/** Text keeps its quotes, so "1" and 1 do not look alike. */
export const spelled = (value) => JSON.stringify(value, null, 2);

/** "HALT: the witnesses differ" as "The witnesses differ." */
export function sentence(directive) {
  const text = directive.slice(directive.indexOf(": ") + 2);
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

function since(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? [];
  return unit ? `${counted(Math.floor(seconds / length), unit)} ago` : "just now";
}

export function ago(time) {
  return h("time", { class: "ago", datetime: time, title: utc(time) }, since(time));
}

export function refreshTimes() {
  for (const element of document.querySelectorAll("time.ago")) {
    const text = since(element.dateTime);
    if (element.textContent !== text) fill(element, text);
  }
}

export function facts(rows) {
  const pair = ([term, ...value]) => [h("dt", {}, term), h("dd", {}, value)];
  return h("dl", { class: "facts" }, rows.filter(Boolean).map(pair));
}

export function more({ count, items }) {
  return count > items.length ? `These are the newest ${items.length} of ${number(count)}.` : "";
}

/** The ledger decides; this only spares someone a form that it would refuse. */
export function whyReadOnly(person) {
  if (!person.roles.includes("resolver")) return "you do not hold the resolver role";
  return person.human ? null : "you are enrolled as an agent, and this takes a person";
}
