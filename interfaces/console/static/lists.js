// A list that follows the log, with its filter and its pages.

import { get } from "./api.js";
import { button, fill, h, reconcile, redraw } from "./dom.js";
import { EVENT_FILTERS } from "./filters.js"; // the server makes it from `EventFilter`
import { labelled } from "./forms.js";
import { refresh } from "./live.js";
import { heading, number } from "./words.js";

/** A view under a heading. Each of its `parts` is an element, or has one and can `read`. */
export function page(title, ...parts) {
  const elements = parts.map((part) => part.element ?? part);
  return {
    title,
    element: h("article", { class: "spaced" }, heading(title), elements),
    read: (head) => Promise.all(parts.map((part) => part.read?.(head))),
  };
}

/** `apply` gets what was filled in. The summary tells of a filter that is folded away. */
function filterForm(label, fields, apply) {
  const summary = h("summary", {}, "Filter");
  const use = (entries) => {
    const given = entries.filter(([, text]) => text.trim());
    fill(summary, "Filter", given.length > 0 && `: ${given.map(([, text]) => text).join(", ")}`);
    apply(Object.fromEntries(given));
  };
  const onsubmit = (event) => {
    event.preventDefault();
    use([...new FormData(event.target)]);
  };
  const form = h(
    "form",
    { class: "filters", "aria-label": `Filter: ${label}`, onsubmit, onreset: () => use([]) },
    fields.map(([name, text, placeholder]) =>
      labelled(text, h("input", { name, placeholder, autocapitalize: "off", autocomplete: "off" })),
    ),
    h("p", { class: "row" }, h("button", {}, "Apply"), h("button", { type: "reset" }, "Clear")),
  );
  return h("details", {}, summary, form);
}

/**
 * Reads `path`, which answers with `items`, the `next` page's start, and perhaps a `total` and a
 * `note`. Each of `choices` is a name and what it adds to `query`. `draw(item, person)` makes a row,
 * which is known by the item's `key`. The rows go in `list`, which is shown within `frame`.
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
  const note = h("p", { class: "quiet", role: "status" }, "Reading…");
  const newer = button("Newer", () => turn(starts.slice(0, -1)), { hidden: true });
  const older = button("Older", () => next && turn([...starts, next]), { hidden: true });
  let [chosen, filter, starts, next] = [choices?.[0][1], {}, [], null];

  function turn(to) {
    [starts, next] = [to, null];
    fill(list);
    redraw(note, "Reading…", String);
    element.scrollIntoView({ block: "nearest" });
    refresh();
  }

  const asked = () => ({
    ...query,
    ...chosen,
    ...filter,
    ...(starts.length && { start: starts.at(-1) }),
  });

  async function read(head) {
    const question = asked();
    const found = await get(path, question).catch((error) =>
      error.definite ? { items: [], next: null, problem: error.message } : Promise.reject(error),
    );
    if (JSON.stringify(question) !== JSON.stringify(asked())) return;
    next = found.next;
    reconcile(list, found.items, key, (item) => draw(item, head?.person));
    [newer.hidden, older.hidden] = [starts.length === 0, next === null];
    const empty = Object.keys(filter).length ? "Nothing matches the filter." : none;
    const words = [
      found.problem ?? (found.items.length === 0 && empty),
      found.total > 0 && `${number(found.total)} in all.`,
      (starts.length > 0 || next !== null) && `Page ${starts.length + 1}, newest first.`,
      found.note,
    ];
    note.className = found.problem ? "problem" : "quiet";
    redraw(note, words.filter(Boolean).join(" "), String);
  }

  const onchange = ({ target }) => {
    chosen = choices[target.selectedIndex][1];
    turn([]);
  };
  const apply = (given) => {
    filter = given;
    turn([]);
  };
  const options = choices?.map(([text]) => h("option", {}, text));
  const element = h(
    "div",
    { class: "paged" },
    choices && h("select", { "aria-label": "Show", onchange }, options),
    filters && filterForm(label, filters, apply),
    note,
    frame,
    h("p", { class: "row" }, newer, older),
  );
  return { element, read, filter: () => filter };
}
