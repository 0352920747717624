// The list of events beside the page: the open disputes, unless something else is asked for.

import { get } from "./api.js";
import { h, redraw } from "./dom.js";
import { linkRow, pagedList } from "./lists.js";
import { phrase } from "./phrases.js";
import { eventHref, heading, quiet } from "./words.js";

const STEPS = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" };
const SHOWN = [
  ["Open disputes", { show: "disputes" }],
  ["Settled events", { show: "all", verdict: "CONSENSUS_REACHED" }],
  ["Pending events", { show: "all", verdict: "PENDING" }],
  ["Failed witnesses", { show: "failed" }],
  ["All events", { show: "all" }],
];

export const disputeRow = ({ event, opened, lines }) =>
  linkRow(eventHref(event), event, opened, ...lines.map(phrase));

const list = h("ul", { class: "cards", "aria-label": "Events" });
const settings = { label: "Events", path: "events", choices: SHOWN, key: "event" };
const events = pagedList({ ...settings, draw: disputeRow, list });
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
  const [title, hint] = [heading("Disputes"), quiet()];
  const showOverview = ({ disputes: { count, more } }) => {
    redraw(title, [count, more], () => {
      if (count === 0) return "No dispute is open";
      const many = `${more ? "Over " : ""}${count} disputes wait`;
      return count === 1 ? "1 dispute waits" : many;
    });
    redraw(hint, count > 0, (any) =>
      any ? "Choose one to compare its claims." : "New ones appear here as they come.",
    );
  };
  const element = h("article", { class: "idle" }, title, hint);
  return { title: "Disputes", element, showOverview };
}

list.addEventListener("keydown", (event) => {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  event.target.closest("li")[STEPS[event.key]]?.querySelector("a")?.focus();
});

document.getElementById("find").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = eventHref(document.getElementById("find-id").value.trim());
});
