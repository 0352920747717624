// Each witness's record. Counting reads every event, so it is done when asked, and dated.

import { h, redraw } from "./dom.js";
import { EVENT_FILTERS, pagedList } from "./lists.js";
import { refresh } from "./live.js";
import { counted, name, number } from "./words.js";

const COLUMNS = Object.entries({
  asked: "Asked",
  spoke: "Spoke",
  abstained: "Abstained",
  failed: "Failed",
  late: "Late",
  silent: "Silent",
  pending: "Pending",
  dissented: "Dissented",
  equivocated: "Equivocated",
  overruled_by_oracle: "Overruled by an oracle",
  overruled_by_person: "Overruled by a person",
});

function row(record) {
  const cells = COLUMNS.map(([key]) => h("td", {}, number(record[key])));
  return h("tr", {}, h("th", { scope: "row" }, name(record.name)), cells);
}

export function witnessesView() {
  const list = h("tbody");
  const titles = ["Witness", ...COLUMNS.map(([, title]) => title)];
  const top = titles.map((title) => h("th", { scope: "col" }, title));
  const table = h("table", {}, h("thead", {}, h("tr", {}, top)), list);
  const scrolls = { class: "scrolls", tabindex: "0", role: "group", "aria-label": "Records" };
  const records = pagedList({
    label: "Records",
    path: "witnesses",
    filters: EVENT_FILTERS,
    idOf: (each) => each.name,
    draw: row,
    list,
    frame: h("div", scrolls, table),
  });
  const behind = h("div");
  let last = null;

  const onclick = () => {
    last = null;
    refresh();
  };
  const showHead = ({ size }) =>
    redraw(behind, last ? size - last.size : 0, (since) => {
      const text = `Not counted: the ${counted(since, "entry", "entries")} since. `;
      const button = h("button", { type: "button", class: "link", onclick }, "Count again");
      return since > 0 && h("p", { class: "notice warn" }, text, button);
    });

  async function read(head) {
    const filter = records.filter();
    if (last?.filter === filter) return;
    await records.read(head);
    last = { filter, size: head.size };
  }

  const heading = h("h1", { tabindex: "-1" }, "Witnesses");
  const element = h("article", { class: "spaced" }, heading, behind, records.element);
  return { title: "Witnesses", element, read, showHead };
}
