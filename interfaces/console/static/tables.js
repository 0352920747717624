// A table of names and numbers, which a column's heading sorts.

import { button, h } from "./dom.js";
import { name, number } from "./words.js";

/** `row([name, ...numbers])` makes a row for `list`, and `sort()` puts new rows in their order. */
export function sortedTable(label, titles) {
  const [list, valuesOf] = [h("tbody"), new WeakMap()];

  function sort() {
    const at = headings.findIndex((each) => each.ariaSort);
    if (at < 0) return;
    const sign = headings[at].ariaSort === "ascending" ? 1 : -1;
    const order = (a, b) => (at === 0 ? a.localeCompare(b) : a - b);
    const rows = [...list.children];
    list.append(...rows.sort((a, b) => sign * order(valuesOf.get(a)[at], valuesOf.get(b)[at])));
  }

  function choose(at) {
    const [first, second] = at === 0 ? ["ascending", "descending"] : ["descending", "ascending"];
    const order = headings[at].ariaSort === first ? second : first;
    headings.forEach((each, place) => (each.ariaSort = place === at ? order : null));
    sort();
  }

  function row(values, spell = number) {
    const cells = values.slice(1).map((value, at) => h("td", {}, spell(value, at)));
    const element = h("tr", {}, h("th", { scope: "row" }, name(values[0])), cells);
    valuesOf.set(element, values);
    return element;
  }

  const sorter = (title, at) => button(title, () => choose(at));
  const headings = titles.map((title, at) => h("th", { scope: "col" }, sorter(title, at)));
  const table = h("table", {}, h("thead", {}, h("tr", {}, headings)), list);
  const frame = h("div", { class: "scrolls", role: "group", "aria-label": label }, table);
  return { frame, list, row, sort };
}
