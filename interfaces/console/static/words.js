// The small elements that every view shares. The words for a result come from the server.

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

export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const notice = (tone, ...text) => h("p", { class: `notice ${tone}` }, text);
export const heading = (title) => h("h1", { tabindex: "-1" }, title);
export const eventLink = (event) => h("a", { href: eventHref(event) }, event);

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

/** A list of the lines that are not false. */
export function bullets(lines) {
  const items = lines.filter(Boolean).map((line) => h("li", {}, line));
  return h("ul", { class: "bullets" }, items);
}

export function facts(rows) {
  const pair = ([term, ...value]) => [h("dt", {}, term), h("dd", {}, value)];
  return h("dl", { class: "facts" }, rows.filter(Boolean).map(pair));
}
