// The open disputes, newest first.

import { announce, h, reconcile, redraw } from "./dom.js";
import { ago, counted, eventHref, more, names, sentence } from "./words.js";

const FIELDS_NAMED = 3;
const STEPS = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" };

const list = document.getElementById("inbox-list");
let waiting = null;

function row({ event, time, directive, differing_fields: fields }) {
  const rest = fields.length > FIELDS_NAMED && ` and ${fields.length - FIELDS_NAMED} more`;
  const why = fields.length
    ? ["Differ on ", names(fields.slice(0, FIELDS_NAMED)), rest]
    : sentence(directive);
  const lines = [h("b", {}, event), h("span", {}, why), ago(time)];
  return h("li", {}, h("a", { href: eventHref(event) }, lines));
}

export function drawInbox({ disputes }) {
  reconcile(list, disputes.items, (each) => each, row);
  redraw(document.getElementById("inbox-note"), disputes.count ? more(disputes) : "None.", String);
  if (waiting !== null && disputes.count > waiting) {
    announce(`A dispute came in. ${counted(disputes.count, "is", "are")} open.`);
  }
  waiting = disputes.count;
  markCurrent();
}

export function markCurrent() {
  for (const link of list.querySelectorAll("a")) {
    link.ariaCurrent = link.hash === location.hash ? "page" : null;
  }
}

export function inboxView() {
  const heading = h("h1", { tabindex: "-1" }, "Disputes");
  const hint = h("p", { class: "quiet" });
  const showLists = ({ disputes: { count } }) => {
    redraw(heading, count, () =>
      count
        ? `${counted(count, "dispute waits", "disputes wait")} for a person`
        : "No dispute is open",
    );
    redraw(hint, count > 0, (any) =>
      any ? "Choose one to compare its claims." : "New ones appear here as they come.",
    );
  };
  return { title: "Disputes", element: h("article", { class: "idle" }, heading, hint), showLists };
}

list.addEventListener("keydown", (event) => {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  event.target.closest("li")[STEPS[event.key]]?.firstChild.focus();
});

document.getElementById("find").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = eventHref(document.getElementById("find-id").value);
});
