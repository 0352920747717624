// An event's story, one step for each entry.

import { folded, json } from "./diff.js";
import { h, reconcile } from "./dom.js";
import { name, tag, when } from "./words.js";

const line = (label, ...value) => h("p", {}, h("span", { class: "quiet" }, label, ": "), value);

function step({ index, time, kind, sentence, details, set_aside: setAside }) {
  const { claim, claims = {}, reason, question, lost = [] } = details;
  return h(
    "li",
    { class: ["escalation", "overdue"].includes(kind) ? "halt" : "" },
    h("p", { class: "quiet" }, when(time), index === null ? " · not yet on record" : ` · entry ${index}`),
    h("p", {}, sentence, setAside && [" ", tag("earlier round, not counted")]),
    question && line("Question", folded(question)),
    claim && line("Claim", json(claim)),
    Object.entries(claims).map(([label, each]) => line(`In this brief as ${label}`, json(each))),
    reason && line(kind === "failure" ? "Cause" : "Reason", h("q", {}, folded(reason))),
    "arguments" in details && line("Arguments", json(details.arguments)),
    "result" in details && line("Result", json(details.result)),
    lost.map((each) => line(["Lost, from ", name(each.by)], folded(each.why))),
  );
}

export function drawTimeline(list, steps) {
  reconcile(list, steps, (each) => each.index, step);
}
