// An event's story, one step for each entry.

import { folded, json } from "./diff.js";
import { h, reconcile } from "./dom.js";
import { name, when } from "./words.js";

const line = (label, ...value) => h("p", {}, h("span", { class: "quiet" }, label, ": "), value);

function step({ index, time, kind, sentence, details }) {
  const { claim, claims = {}, reason, lost = [] } = details;
  return h(
    "li",
    { class: ["escalation", "overdue"].includes(kind) ? "halt" : "" },
    h("p", { class: "quiet" }, when(time), index === null ? " · not yet on record" : ` · entry ${index}`),
    h("p", {}, sentence),
    claim && line("Claim", json(claim)),
    Object.entries(claims).map(([label, each]) => line(`In this brief as ${label}`, json(each))),
    reason && line("Reason", h("q", {}, folded(reason))),
    "arguments" in details && line("Arguments", json(details.arguments)),
    "result" in details && line("Result", json(details.result)),
    lost.map((each) => line(["Lost, from ", name(each.by)], folded(each.why))),
  );
}

export function drawTimeline(list, steps) {
  reconcile(list, steps, (each) => each.index, step);
}
