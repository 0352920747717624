// Each witness's record. Counting reads every event, so it is done when asked, and dated.

import { button, h, redraw } from "./dom.js";
import { page, pagedList } from "./lists.js";
import { sortedTable } from "./tables.js";
import { counted, notice } from "./words.js";

const COLUMNS = {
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
};

export function witnessesView() {
  const { list, frame, row, sort } = sortedTable("Records", ["Witness", ...Object.values(COLUMNS)]);
  const draw = (record) => row([record.name, ...Object.keys(COLUMNS).map((key) => record[key])]);
  const records = pagedList({
    label: "Records",
    path: "witnesses",
    key: "name",
    draw,
    list,
    frame,
  });
  const behind = h("div");
  let last = null;

  const showHead = ({ size }) =>
    redraw(behind, last ? size - last.size : 0, (since) => {
      const text = `Not counted: the ${counted(since, "entry", "entries")} since. `;
      const again = button("Count again", records.again, { class: "link" });
      return since > 0 && notice("warn", text, again);
    });

  async function read(head) {
    const filter = records.filter();
    if (last?.filter === filter) return;
    await records.read(head);
    sort();
    last = { filter, size: head.size };
  }

  return { ...page("Witnesses", records, behind), read, showHead };
}
