// The home screen: what waits for this person, and for no one else.

import { actionTags } from "./actions.js";
import { requestCard } from "./approvals.js";
import { h, redraw } from "./dom.js";
import { disputeRow } from "./inbox.js";
import { linkRow } from "./lists.js";
import { follow } from "./steady.js";
import { heading, name, quiet } from "./words.js";

const actionRow = (each) =>
  linkRow("#/actions", each.action, each.time, [actionTags(each), " ", name(each.event)]);
const conflictRow = ({ room, time, texts }) => linkRow("#/memory", room, time, ...texts.map(name));

const KINDS = [
  { kind: "requests", title: "To approve", key: "request", draw: requestCard },
  { kind: "disputes", title: "To rule on", key: "event", draw: disputeRow },
  { kind: "actions", title: "To check", key: "authorisation", draw: actionRow },
  { kind: "conflicts", title: "To settle", key: "id", draw: conflictRow, place: "memory" },
];

function part({ kind, title, key, draw, place = kind }) {
  const list = h("ul", { class: "cards", "aria-label": title });
  const all = h("a", { href: `#/${place}` }, `All ${kind}`);
  return {
    element: h("section", {}, h("header", {}, h("h2", {}, title), all), list),
    update: (mine) => follow(list, mine[kind].items, key, draw, mine[kind].more),
  };
}

export function homeView() {
  const [parts, note] = [KINDS.map(part), h("div", { role: "status" }, quiet("Reading…"))];
  const showOverview = ({ mine }) => {
    for (const each of parts) each.update(mine);
    const cut = KINDS.map(({ kind }) => kind).filter((kind) => mine[kind].more);
    const isEmpty = Object.values(mine).every(({ items }) => items.length === 0);
    redraw(note, [cut, isEmpty], () => [
      isEmpty &&
        h("p", { class: "at-rest" }, `Nothing ${cut.length ? "recent " : ""}waits for you.`),
      cut.length > 0 &&
        quiet(`Older ${new Intl.ListFormat("en-GB").format(cut)} are not shown here.`),
    ]);
  };
  const sections = parts.map((each) => each.element);
  const element = h("article", { class: "home" }, heading("For you"), sections, note);
  return { title: "For you", element, showOverview };
}
