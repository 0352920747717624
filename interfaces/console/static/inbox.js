// The list of events beside the page: the open disputes, unless something else is asked for.

import { get } from "./api.js";
import { h, redraw } from "./dom.js";
import { EVENT_FILTERS, pagedList } from "./lists.js";
import { ago, eventHref, names, sentence } from "./words.js";

const FIELDS_NAMED = 3;
const STEPS = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" };
const SHOWN = [
  ["Open disputes", { show: "disputes" }],
  ["Settled events", { show: "all", verdict: "CONSENSUS_REACHED" }],
  ["Pending events", { show: "all", verdict: "PENDING" }],
  ["Failed witnesses", { show: "failed" }],
  ["All events", { show: "all" }],
];
const ELSEWHERE = [
  ["approvals", "#/approvals", "Answer the requests that wait for approval"],
  ["actions", "#/actions", "Check the actions that need a second look"],
  ["conflicts", "#/memory", "Settle the conflicts in shared memory"],
];

function row({ event, opened, directive, fields, failed, held_up: heldUp, half_ruled: halfRuled }) {
  const rest = fields.length > FIELDS_NAMED && ` and ${fields.length - FIELDS_NAMED} more`;
  const why =
    fields.length > 0
      ? ["Differ on ", names(fields.slice(0, FIELDS_NAMED)), rest]
      : heldUp
        ? `Held up: ${heldUp}`
        : sentence(directive);
  const failures = failed.length > 0 && h("span", {}, "Failed: ", names(failed));
  const waits = halfRuled && h("span", {}, "A ruling waits for another person");
  const lines = [h("b", {}, event), h("span", {}, why), failures, waits, ago(opened)];
  return h("li", {}, h("a", { href: eventHref(event) }, lines));
}

const events = pagedList({
  label: "Events",
  path: "events",
  choices: SHOWN,
  filters: EVENT_FILTERS,
  idOf: (each) => each.event,
  draw: row,
  style: "",
});
const list = events.list;
document.getElementById("inbox").append(events.element);

export async function readInbox() {
  await events.read();
  markCurrent();
}

/** The dispute below this event under the inbox's filter or, after the last, the first. */
export async function disputeAfter({ event, index }) {
  for (const start of [index, 0]) {
    const { items } = await get("events", { ...events.filter(), start });
    const next = items.find((each) => each.event !== event);
    if (next) return next.event;
  }
  return "";
}

export function markCurrent() {
  const here = location.hash.replaceAll("%2F", "/");
  for (const link of list.querySelectorAll("a")) {
    link.ariaCurrent = link.hash.replaceAll("%2F", "/") === here ? "page" : null;
  }
}

export function inboxView() {
  const heading = h("h1", { tabindex: "-1" }, "Disputes");
  const hint = h("p", { class: "quiet" });
  const others = h("ul");
  const showOverview = ({ disputes: { count, more }, ...overview }) => {
    redraw(heading, [count, more], () => {
      if (count === 0) return "No dispute is open";
      const many = `${more ? "Over " : ""}${count} disputes wait`;
      return `${count === 1 ? "1 dispute waits" : many} for a person`;
    });
    redraw(hint, count > 0, (any) =>
      any ? "Choose one to compare its claims." : "New ones appear here as they come.",
    );
    const waiting = ELSEWHERE.filter(([list]) => overview[list].count > 0);
    redraw(others, waiting, () =>
      waiting.map(([, href, text]) => h("li", {}, h("a", { href }, text))),
    );
  };
  const element = h("article", { class: "idle" }, heading, hint, others);
  return { title: "Disputes", element, showOverview };
}

list.addEventListener("keydown", (event) => {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  event.target.closest("li")[STEPS[event.key]]?.firstChild.focus();
});

document.getElementById("find").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = eventHref(document.getElementById("find-id").value.trim());
});
