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

/** A policy's list of people. Null is any resolver. */
export function people(listed, teams) {
  if (listed === null) return "Any resolver of this event";
  return names([...teams.map((team) => `team ${team}`), ...listed]);
}

export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const eventLink = (event) => h("a", { href: eventHref(event) }, event);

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

export const when = (time) => h("time", { datetime: time }, utc(time));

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
