// Building the page. Every string becomes a text node, with its hidden characters spelled out.

// All that is invisible, reorders text or passes for a space, but for tabs and line feeds.
const HIDDEN = /(?![\t\n ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gv;
// Some of it is ordinary: within an emoji, at a line's end, and as a narrow space.
const ORDINARY = /\p{RGI_Emoji}|\r\n|[\u2009\u202f]/v;
const UNUSUAL = new RegExp(`${ORDINARY.source}|(${HIDDEN.source})`, "gv");
const ANY_HIDDEN = new RegExp(`(${HIDDEN.source})`, "gv");
// Letters that are written from right to left, and so can reorder the signs and digits beside them.
const RIGHT_TO_LEFT =
  /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/v;
const MOST_BADGES = 200;

function codePoint(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/** For places that take no elements, such as a title or a label. */
export function plain(text, unusual = UNUSUAL) {
  if (text.search(HIDDEN) < 0) return text;
  return text.replace(unusual, (all, hidden) => (hidden ? `‹${codePoint(hidden)}›` : all));
}

/** Spells out ordinary spaces and line ends too, for where they are the whole difference. */
export function exact(text) {
  return text.trim() ? text : text.replace(HIDDEN, (each) => `‹${codePoint(each)}›`);
}

/** For what will run. No hidden character is ordinary there, and no word moves another. */
export function literal(text) {
  const pieces = text.split(RIGHT_TO_LEFT).map((each) => visible(each, ANY_HIDDEN));
  return pieces.map((each, at) => (at % 2 ? h("bdi", {}, each) : each));
}

function visible(text, unusual = UNUSUAL) {
  if (text.search(HIDDEN) < 0) return [text];
  const found = [...text.matchAll(unusual)].filter(([, hidden]) => hidden);
  if (found.length > MOST_BADGES) return [plain(text, unusual)];
  let at = 0;
  const parts = found.flatMap(({ 1: hidden, index }) => {
    const before = text.slice(at, index);
    at = index + hidden.length;
    return [before, h("span", { class: "hidden-character bad" }, codePoint(hidden))];
  });
  return [...parts, text.slice(at)];
}

/** Replaces an element's children. Lists are flattened; null, false and "" are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) fragment.append(child);
    else if (child || child === 0) fragment.append(...visible(String(child)));
  }
  element.replaceChildren(fragment);
  return element;
}

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value) element.setAttribute(name, value === true ? "" : plain(value));
  }
  return fill(element, children);
}

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

const drawnFrom = new WeakMap();

export const isDrawnFrom = (element, data) => drawnFrom.get(element) === JSON.stringify(data);

/** Redraws only when `data` changed, so that selection, focus and screen readers are left alone. */
export function redraw(element, data, draw) {
  const now = JSON.stringify(data);
  if (drawnFrom.get(element) === now) return;
  drawnFrom.set(element, now);
  fill(element, draw(data));
}

/**
 * Brings a list up to date, touching only the rows that are new, changed or gone.
 * An item is known by its member `key`.
 */
export function reconcile(list, items, key, draw) {
  const wanted = new Map(items.map((item) => [String(item[key]), item]));
  const rows = new Map();
  for (const row of [...list.children]) {
    if (wanted.has(row.dataset.id)) rows.set(row.dataset.id, row);
    else retire(row);
  }
  let previous = null;
  for (const [id, item] of wanted) {
    const [old, now] = [rows.get(id), JSON.stringify(item)];
    const kept = old && (drawnFrom.get(old) === now || old.querySelector("[aria-busy]"));
    const row = kept ? old : draw(item);
    if (row !== old) {
      const typing = old?.querySelector("textarea:focus");
      row.dataset.id = id;
      drawnFrom.set(row, now);
      if (old) old.replaceWith(row);
      else previous ? previous.after(row) : list.prepend(row);
      if (typing) row.querySelector("textarea")?.focus({ preventScroll: true });
    }
    previous = row;
  }
}

/** Nothing of a row that has gone stays on screen, except what someone was typing in it. */
export function retire(row) {
  const typed = row.querySelector("form:not([aria-busy]) textarea")?.value;
  row.remove();
  if (typed) tell("warn", "An item left the list while you were writing: ", h("q", {}, typed));
}

/** For a screen reader alone. */
export function announce(text) {
  fill(document.getElementById("announcer"), text);
}

/** A message stays until it is dismissed. A good one also yields to the next, or to a new view. */
export function tell(tone, ...text) {
  forgetGoodNews();
  const dismiss = button("Dismiss message", () => message.remove(), { class: "link" });
  const message = h("p", { class: tone }, h("span", {}, text), dismiss);
  document.getElementById("messages").append(message);
}

export function forgetGoodNews() {
  document.querySelector("#messages > .good")?.remove();
}
