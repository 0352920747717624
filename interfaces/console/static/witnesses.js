// Each witness's record. Counting reads every event, so it is done when asked, and dated.

import { button, h, redraw } from "./dom.js";
import { page, pagedList } from "./lists.js";
import { refresh } from "./live.js";
import { counted, name, notice, number } from "./words.js";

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
    key: "name",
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
      return since > 0 && notice("warn", text, button("Count again", onclick, { class: "link" }));
    });

  async function read(head) {
    const filter = records.filter();
    if (last?.filter === filter) return;
    await records.read(head);
    last = { filter, size: head.size };
  }

  return { ...page("Witnesses", behind, records), read, showHead };
}
