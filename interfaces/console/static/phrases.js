// Drawing what the server has put into words. A phrase is a list of parts: a kind, and a value.

import { folded, json } from "./diff.js";
import { h } from "./dom.js";
import { names, tag } from "./words.js";

const PARTS = {
  words: String,
  warning: (text) => tag(text, "warn"),
  names,
  text: folded,
  reason: (text) => h("q", {}, folded(text)),
  code: (text) => h("code", {}, text),
  json,
};

export const phrase = (parts) => parts.map(([kind, value]) => PARTS[kind](value));
export const phrased = (rows) => rows.map(([term, parts]) => [term, phrase(parts)]);
export const because = (reason) => reason && [": ", PARTS.reason(reason)];
