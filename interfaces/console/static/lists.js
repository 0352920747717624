// A list that follows the log, with its filter and its pages.

import { get } from "./api.js";
import { button, fill, h, redraw } from "./dom.js";
import { EVENT_FILTERS } from "./filters.js"; // the server makes it from `EventFilter`
import { labelled } from "./forms.js";
import { refresh } from "./live.js";
import { follow, startOver } from "./steady.js";
import { ago, heading, name, number } from "./words.js";

export const CALL_FILTERS = [
  ["text", "Text", "in its arguments or event"],
  ["action", "Action"],
  ["actor", "Actor"],
  ...EVENT_FILTERS,
];

/** A view under a heading. Each of its `parts` is an element, or has one and can `read`. */
export function page(title, ...parts) {
  const elements = parts.map((part) => part.element ?? part);
  return {
    title,
    element: h("article", { class: "spaced" }, heading(title), elements),
    read: (head) => Promise.all(parts.map((part) => part.read?.(head))),
  };
}

/** A row that is all one link: a title and a time, and then the `lines` that are not false. */
export function linkRow(href, title, time, ...lines) {
  const top = [h("b", { class: "title" }, name(title)), ago(time)];
  const rest = lines.filter(Boolean).map((line) => h("span", {}, line));
  return h("li", { class: "link-row" }, h("a", { href }, top, rest));
}

/** `apply` gets what was filled in. The summary tells of a filter that is folded away. */
function filterForm(label, fields, initial, apply) {
  const summary = h("summary");
  const describe = (filter) => {
    const texts = Object.values(filter);
    fill(summary, "Filter", texts.length > 0 && `: ${texts.join(", ")}`);
  };
  const use = (entries) => {
    const filter = Object.fromEntries(entries.filter(([, text]) => text.trim()));
    describe(filter);
    apply(filter);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    use([...new FormData(event.target)]);
  };
  const field = ([name, text, placeholder]) => {
    const input = h("input", { name, placeholder, autocapitalize: "off", autocomplete: "off" });
    input.value = initial[name] ?? "";
    return labelled(text, input);
  };
  const form = h(
    "form",
    { class: "filters", "aria-label": `Filter: ${label}`, onsubmit, onreset: () => use([]) },
    fields.map(field),
    h("p", { class: "row" }, h("button", {}, "Apply"), h("button", { type: "reset" }, "Clear")),
  );
  describe(initial);
  return h("details", {}, summary, form);
}

/**
 * Reads `path`, which answers with `items`, the `next` page's start, and perhaps a `total` and a
 * `note`. Each of `choices` is a name and what it adds to `query`. `draw(item, person)` makes a row,
 * which is known by the item's `key`. The rows go in `list`, which is shown within `frame`.
 * The choice, the filter and the page last as long as the browser's tab.
 */
export function pagedList({
  label,
  path,
  query,
  choices,
  filters = EVENT_FILTERS,
  none = "None.",
  key = "id",
  draw,
  list = h("ul", { class: "cards", "aria-label": label }),
  frame = list,
}) {
  const place = JSON.stringify([path, query]);
  const note = h("p", { class: "quiet", role: "status" }, "Reading…");
  const newer = button("Newer", () => turn({ starts: state.starts.slice(0, -1) }), {
    hidden: true,
  });
  const older = button("Older", () => turn({ starts: [...state.starts, next] }), { hidden: true });
  let state = JSON.parse(sessionStorage.getItem(place)) ?? { chosen: 0, filter: {}, starts: [] };
  let next = null;

  function turn(change) {
    state = { ...state, starts: [], ...change };
    sessionStorage.setItem(place, JSON.stringify(state));
    startOver(list);
    newer.hidden = older.hidden = true;
    redraw(note, "Reading…", String);
    element.scrollIntoView({ block: "nearest" });
    refresh();
  }

  function whyEmpty({ filter, starts }) {
    if (starts.length > 0) return "Nothing is left on this page. The newer ones may have more.";
    return Object.keys(filter).length ? "Nothing matches the filter." : none;
  }

  async function read(head) {
    const asked = state;
    const { chosen, filter, starts } = asked;
    const start = starts.length > 0 && { start: starts.at(-1) };
    const found = await get(path, {
      ...query,
      ...choices?.[chosen]?.[1],
      ...filter,
      ...start,
    }).catch((error) =>
      error.definite ? { items: [], next: null, problem: error.message } : Promise.reject(error),
    );
    if (state !== asked) return;
    next = found.next;
    follow(list, found.items, key, (item) => draw(item, head?.person), next !== null);
    [newer.hidden, older.hidden] = [starts.length === 0, next === null];
    const words = [
      found.problem ?? (found.items.length === 0 && whyEmpty(asked)),
      found.total > 0 && `${number(found.total)} in all.`,
      (starts.length > 0 || next !== null) && `Page ${starts.length + 1}, newest first.`,
      found.note,
    ];
    note.className = found.problem ? "problem" : "quiet";
    redraw(note, words.filter(Boolean).join(" "), String);
  }

  const onchange = ({ target }) => turn({ chosen: target.selectedIndex });
  const options = choices?.map(([text], at) =>
    h("option", { selected: at === state.chosen }, text),
  );
  const element = h(
    "div",
    { class: "paged" },
    choices && h("select", { "aria-label": "Show", onchange }, options),
    filters && filterForm(label, filters, state.filter, (filter) => turn({ filter })),
    frame,
    note,
    h("p", { class: "row" }, newer, older),
  );
  return {
    element,
    read,
    filter: () => state.filter,
    again: () => turn({ filter: { ...state.filter } }),
  };
}
