// Showing where a text differs. It comes in runs, of which every second one is a difference.

import { button, exact, h } from "./dom.js";
import { counted, number } from "./words.js";

const CONTEXT = 120;
const CONTEXT_LINES = 1;
const FIRST_LINES = 12;
const FEWEST_FOLDED = 4;

export const json = (value) =>
  h("code", {}, folded(JSON.stringify(value, null, 1).replace(/\n */g, " ")));

const mark = (text) =>
  text
    ? h("mark", {}, folded(exact(text)))
    : h("mark", { class: "gap", title: "Another has more here" });

export const marked = (runs) => runs.map((text, at) => (at % 2 ? mark(text) : folded(text)));

/** The same runs, line by line. */
function linesOf(runs) {
  const lines = [[]];
  runs.forEach((run, at) => {
    const differs = at % 2 === 1;
    const pieces = run.split(differs && !run.trim() ? "\n" : /\r?\n/);
    pieces.forEach((text, place) => {
      if (place > 0) lines.push([]);
      const spilt = place > 0 && place === pieces.length - 1 && !text;
      if (!spilt && (text || differs)) lines.at(-1).push({ text, differs });
    });
  });
  if (lines.length > 1 && !lines.at(-1).length) lines.pop();
  return lines;
}

/** Numbered lines. Those that differ show, with their neighbours, and the rest are folded. */
export function numbered(runs, first = 1) {
  const lines = linesOf(runs);
  const differs = lines.map((line) => line.some((piece) => piece.differs));
  const shows = (at) =>
    runs.length > 1
      ? differs.slice(Math.max(at - CONTEXT_LINES, 0), at + CONTEXT_LINES + 1).includes(true)
      : at < FIRST_LINES;
  const draw = (at) => {
    const pieces = lines[at].map(({ text, differs }) => (differs ? mark(text) : folded(text)));
    const label = h("span", { class: "number quiet" }, first + at);
    return h("span", { class: "line" }, label, h("span", {}, pieces));
  };
  const stretches = [];
  lines.forEach((_, at) => {
    if (stretches.at(-1)?.shown !== shows(at)) stretches.push({ shown: shows(at), places: [] });
    stretches.at(-1).places.push(at);
  });
  return stretches.map(({ shown, places }) =>
    shown || places.length < FEWEST_FOLDED
      ? places.map(draw)
      : fold(`Show ${counted(places.length, runs.length > 1 ? "equal line" : "more line")}`, () =>
          places.map(draw),
        ),
  );
}

/** Numbered if it has several lines. */
export const compared = (runs) =>
  runs.some((run) => run.includes("\n")) ? numbered(runs) : marked(runs);

function fold(label, draw) {
  const onclick = ({ currentTarget }) => {
    const shown = h("span", { tabindex: "-1" }, draw());
    currentTarget.replaceWith(shown);
    shown.focus({ preventScroll: true });
  };
  return button(label, onclick, { class: "link unfold" });
}

/** A long stretch shows its two ends, so that it cannot bury a difference. */
export function folded(text) {
  if (text.length < 4 * CONTEXT) return text;
  const whole = (at) => (text.codePointAt(at - 1) > 0xffff ? at + 1 : at);
  const [from, to] = [whole(CONTEXT), whole(text.length - CONTEXT)];
  const unfold = fold(`Show ${number(to - from)} more characters`, () => text.slice(from, to));
  return [text.slice(0, from), unfold, text.slice(to)];
}
