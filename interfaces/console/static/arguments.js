// What will run, as it was signed: every line and every character, in the order that it is stored.

import { compared } from "./diff.js";
import { button, h, literal } from "./dom.js";
import { counted, tag } from "./words.js";

// A call may hold megabytes. What is past these is drawn on request, and until then cannot be approved.
const MOST_LINES = 2000;
const MOST_CHARACTERS = 200_000;
const SHORT = 200;
const FEW_CHARACTERS = 600;

const length = (runs) => runs.reduce((sum, run) => sum + run.length, 0);

/** Marks help to find a small change. Where most of a text differs, they would only hide it. */
const worthMarking = (runs) =>
  length(runs.filter((_, at) => at % 2)) * 2 > length(runs) ? [runs.join("")] : runs;

function lines(runs) {
  const found = [[]];
  runs.forEach((run, at) =>
    run.split("\n").forEach((text, place) => {
      if (place > 0) found.push([]);
      if (at % 2 === 0) found.at(-1).push(literal(text));
      else if (text || !run) found.at(-1).push(h("mark", { class: !run && "gap" }, literal(text)));
    }),
  );
  if (found.length === 1) return h("code", {}, found[0]);
  return h(
    "ol",
    { class: "code lines" },
    found.map((line) => h("li", {}, h("span", {}, line))),
  );
}

function earlier(runs) {
  const text = runs.join("");
  if (text.length < SHORT && !text.includes("\n")) {
    return h("p", { class: "quiet" }, "Was ", h("code", {}, literal(text)));
  }
  const was = h(
    "pre",
    { tabindex: "0", role: "group", "aria-label": "What it was" },
    compared(runs),
  );
  return h("details", {}, h("summary", {}, "What it was"), was);
}

function row({ path, runs, was, change }) {
  const count = runs?.join("").split("\n").length;
  return h(
    "li",
    {},
    h(
      "p",
      { class: "path" },
      literal(path),
      count > 1 && ` · ${counted(count, "line")}`,
      change && tag(change, "warn"),
    ),
    runs && lines(worthMarking(runs)),
    was && earlier(was),
  );
}

/** The element has a `.rest` while any of it is not drawn, and `onwhole` is called once all is. */
export function values(label, rows, onwhole) {
  let [lineCount, characters] = [0, 0];
  const cut = rows.findIndex(({ runs }) => {
    const text = runs?.join("") ?? "";
    [lineCount, characters] = [lineCount + text.split("\n").length, characters + text.length];
    return lineCount > MOST_LINES || characters > MOST_CHARACTERS;
  });
  const list = h("ul", { class: "values", "aria-label": label, tabindex: "-1" });
  const add = (more) => more.forEach((each) => list.append(row(each)));
  add(cut < 0 ? rows : rows.slice(0, cut));
  if (cut < 0) return list;
  const onclick = ({ currentTarget }) => {
    currentTarget.parentElement.remove();
    add(rows.slice(cut));
    list.focus({ preventScroll: true });
    onwhole?.();
  };
  list.append(h("li", { class: "rest" }, button("It is very long. Show all of it", onclick)));
  return list;
}

/** For a call that has run. Only what is short starts open. */
export function foldedValues(label, rows) {
  const open = JSON.stringify(rows).length < FEW_CHARACTERS;
  return rows.length > 0 && h("details", { open }, h("summary", {}, label), values(label, rows));
}

export const ranWith = (call) => [
  foldedValues("Arguments", call.arguments),
  foldedValues("Result", call.result),
];
