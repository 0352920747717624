// For whoever runs the gate: what became of the calls, and how long people took.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { page } from "./lists.js";
import { refresh } from "./live.js";
import { sortedTable } from "./tables.js";
import { counted, number, quiet, when } from "./words.js";

const PERIODS = Object.entries({ "24h": "24 hours", "7d": "7 days", "30d": "30 days" });
const FATES = Object.entries({
  alone: "Ran with no person",
  person: "Ran after a person",
  waited: "Waited, and not run",
  denied: "Denied by a person",
  refused: "Refused by the gate",
  shadow: "Ran in shadow",
});

function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const tile = (title, figure, ...more) => h("li", {}, h("b", {}, figure), title, more);

function table(label, titles, rows, spell) {
  const { frame, list, row } = sortedTable(label, titles);
  fill(
    list,
    rows.map((each) => row(each, spell)),
  );
  return frame;
}

function callFigures(calls) {
  if (calls.length === 0) return quiet("No call reached the gate.");
  const rows = calls.map(([action, counts]) => [
    action,
    ...FATES.map(([fate]) => counts[fate] ?? 0),
  ]);
  const totals = FATES.map((_, at) => rows.reduce((sum, row) => sum + row[at + 1], 0));
  const all = totals.reduce((sum, each) => sum + each);
  const share = (title, at) =>
    tile(
      title,
      number(totals[at]),
      h("progress", { max: `${all}`, value: `${totals[at]}`, "aria-label": title }),
    );
  const titles = FATES.map(([, title]) => title);
  return [
    h("h2", {}, counted(all, "call")),
    h("ul", { class: "tiles", "aria-label": "Calls" }, titles.map(share)),
    table("By action", ["Action", ...titles], rows),
  ];
}

function peopleFigures([everyone, ...people]) {
  if (!everyone) return quiet("No person has answered.");
  const rows = people.map(({ name, answers, median, longest }) => [name, answers, median, longest]);
  const spell = (value, at) => (at === 0 ? number(value) : duration(value));
  return [
    h("h2", {}, "How long people took"),
    h(
      "ul",
      { class: "tiles", "aria-label": "Answers" },
      tile("Median", duration(everyone.median)),
      tile("Longest", duration(everyone.longest)),
    ),
    table("By person", ["Person", "Answers", "Median", "Longest"], rows, spell),
  ];
}

/** Counting reads every event of the period, so it is done once for each choice, and dated. */
export function activityView() {
  const figures = h("div", {}, quiet("Counting…"));
  const onchange = () => {
    sessionStorage.setItem("period", period.value);
    fill(figures, quiet("Counting…"));
    shown = null;
    refresh();
  };
  const option = ([value, text]) =>
    h(
      "option",
      { value, selected: value === sessionStorage.getItem("period") },
      `The last ${text}`,
    );
  const period = h("select", { "aria-label": "Period", onchange }, PERIODS.map(option));
  let shown = null;

  async function read() {
    const since = period.value;
    if (since === shown) return;
    const { calls, people } = await get("activity", { since });
    if (since !== period.value) return;
    shown = since;
    const scope = quiet(
      ["Counted at ", when(new Date().toISOString()), ", over the events that you may read and "],
      "that were opened in this period. A call that a tool's rule allows or denies outright ",
      "never reaches the ledger. A person's time runs from a request or a halt to their answer.",
    );
    fill(figures, callFigures(calls), peopleFigures(people), scope);
  }

  return { ...page("Activity", period, figures), read };
}
