// Nothing moves under the reader. What is new waits behind a floating button until they ask for it.

import { button, h, isDrawnFrom, reconcile, redraw, retire } from "./dom.js";
import { name, number } from "./words.js";

const waiting = new Map();
const started = new WeakSet();

const paneOf = (element) => element.closest("main, nav");

/** Offers to `show` news of `element`: a `text`, or how many rows were `added` and `changed`. */
export function holdBack(element, news) {
  if (news) waiting.set(element, news);
  else waiting.delete(element);
  for (const each of waiting.keys()) if (!each.isConnected) waiting.delete(each);
  const all = [...waiting].filter(([each]) => paneOf(each).checkVisibility()).map(([, it]) => it);
  const sum = (kind, word) => {
    const count = all.reduce((total, each) => total + (each[kind] ?? 0), 0);
    return count > 0 && `${number(count)} ${word}`;
  };
  const words = [...all.map((each) => each.text), sum("added", "more"), sum("changed", "changed")];
  const text = words.filter(Boolean).join(", ");
  const onclick = () => {
    catchUp();
    document.getElementById("view").focus({ preventScroll: true });
  };
  const offer = () =>
    h("p", {}, h("span", {}, text), button("Show", onclick, { class: "primary" }));
  redraw(document.getElementById("news"), text, () => text && offer());
}

export function catchUp() {
  for (const [element, { show }] of [...waiting]) {
    holdBack(element, null);
    show();
  }
}

/** Has the next `follow` draw the list anew. */
export function startOver(list) {
  started.delete(list);
  holdBack(list, null);
  list.replaceChildren();
}

/**
 * As `reconcile`, but no row joins or changes unasked, and one that leaves keeps its space.
 * Only erased text, and what the person has just signed for, is redrawn at once.
 * If the items are `cut` short, a row that is missing from their end may only have been pushed off.
 */
export function follow(list, items, key, draw, cut = false) {
  const show = () => reconcile(list, items, key, draw);
  const isBeingRead = paneOf(list)?.querySelector("[data-id]:not(.gone)");
  if (!started.has(list) || !isBeingRead) {
    started.add(list);
    holdBack(list, null);
    return show();
  }
  const [rows, unseen] = [[...list.children], new Map(items.map((it) => [String(it[key]), it]))];
  const end = cut ? rows.findLastIndex((row) => unseen.has(row.dataset.id)) : rows.length;
  let changed = 0;
  for (const [at, row] of rows.entries()) {
    const [item, isSigned] = [unseen.get(row.dataset.id), row.querySelector("[data-signed]")];
    unseen.delete(row.dataset.id);
    if (row.querySelector("[aria-busy]")) continue;
    if (!item && at > end && !isSigned) markStale(row, true);
    else if (!item) vacate(row);
    else if (isDrawnFrom(row, item)) markStale(row, false);
    else if (item.erased || isSigned) redrawRow(row, item, key, draw);
    else {
      markStale(row, true);
      changed += 1;
    }
  }
  holdBack(list, { added: unseen.size, changed, show });
}

function markStale(row, isStale) {
  row.classList.toggle("stale", isStale);
  for (const each of row.querySelectorAll("form > button")) each.disabled = isStale;
}

function redrawRow(row, item, key, draw) {
  const scratch = h("ul");
  reconcile(scratch, [item], key, draw);
  takePlace(row, scratch.firstChild);
}

/** Only the row's title stays, which leads to what became of it. */
function vacate(row) {
  if (row.matches(".gone")) return markStale(row, false);
  const [title, link] = [row.querySelector(".title")?.textContent, row.querySelector("a[href]")];
  const what = title && link ? h("a", { href: link.hash }, name(title)) : "This";
  const gone = h("li", { class: "gone", "data-id": row.dataset.id }, what, " has left the list.");
  takePlace(row, gone);
  retire(row);
}

function takePlace(row, other) {
  other.style.minHeight = `${row.getBoundingClientRect().height}px`;
  row.replaceWith(other);
}
