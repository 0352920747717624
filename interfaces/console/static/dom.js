// Building the page. Every string becomes a text node, with its hidden characters spelled out.

// All that is invisible, reorders text or passes for a space, but for tabs and line feeds.
const HIDDEN = /((?![\t\n ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;
const MOST_BADGES = 200;

function codePoint(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/** For places that take no elements, such as a title or a label. */
export function plain(text) {
  return text.replace(HIDDEN, (character) => `‹${codePoint(character)}›`);
}

function visible(text) {
  const parts = text.split(HIDDEN);
  if (parts.length > 2 * MOST_BADGES) return [plain(text)];
  return parts.map((part, at) =>
    at % 2 ? h("span", { class: "hidden-character" }, codePoint(part)) : part,
  );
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

const drawnFrom = new WeakMap();

/** Redraws only when `data` changed, so that selection, focus and screen readers are left alone. */
export function redraw(element, data, draw) {
  const now = JSON.stringify(data);
  if (drawnFrom.get(element) === now) return;
  drawnFrom.set(element, now);
  fill(element, draw(data));
}

/**
 * Brings a list up to date, touching only the rows whose key is new or gone.
 * A row in which someone has typed stays, marked as gone.
 */
export function reconcile(list, items, keyOf, draw) {
  const wanted = new Map(items.map((item) => [JSON.stringify(keyOf(item)), item]));
  const rows = new Map();
  for (const row of [...list.children]) {
    if (wanted.has(row.dataset.key)) rows.set(row.dataset.key, row);
    else if (row.querySelector("textarea")?.value) row.dispatchEvent(new Event("gone"));
    else row.remove();
  }
  let previous = null;
  for (const [key, item] of wanted) {
    const row = rows.get(key) ?? draw(item);
    row.dataset.key = key;
    if (!rows.has(key)) previous ? previous.after(row) : list.prepend(row);
    previous = row;
  }
}

/** Tells a screen reader, and with `visibly` everyone, until the next message or view. */
export function announce(text, { visibly = false } = {}) {
  const announcer = fill(document.getElementById("announcer"), text);
  announcer.className = visibly ? "toast notice good" : "unseen";
}
