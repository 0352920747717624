// Requests to run an action, which wait for people.

import { post } from "./api.js";
import { h } from "./dom.js";
import { cannot, card, cardForm, option } from "./forms.js";
import { page, pagedList } from "./lists.js";
import { because, phrased } from "./phrases.js";
import { ago, eventLink, facts, name, quiet, tag } from "./words.js";

const TONES = { waiting: "warn", approved: "good", denied: "bad", stranded: "bad" };
const WITHDRAW = ": it ends any denial or approval of yours on this action";

/** `choices` says for each answer why this person cannot give it, or null if they can. */
function form({ event, action, request, needed, approvals, denials, obstacle, choices }, person) {
  const [approved, denied] = [approvals, denials].map((all) =>
    all.some((each) => each.by === person.name),
  );
  const last = approvals.length + 1 >= needed && denials.every((each) => each.by === person.name);
  const next = last ? "it may start at once" : "it still waits for others";
  const then = obstacle ? "as things stand, it still cannot run" : next;
  const lifts = denied && ". Your denial stands for every other request";
  const blocks = ": blocked on this event, whatever its arguments";
  const options = [
    !choices.approve && !approved && option("approve", "Approve", ` this one run: ${then}`, lifts),
    !choices.deny && !denied && option("deny", "Deny", blocks),
    !choices.withdraw && option("withdraw", "Withdraw your answer", WITHDRAW),
  ].filter(Boolean);
  const first = choices.approve ? "Deny…" : "Approve or deny…";
  return [
    choices.approve && !approved && cannot(`You cannot approve it. ${choices.approve}`),
    options.length > 0 &&
      cardForm({
        key: request,
        summary: choices.withdraw ? first : "Change your answer…",
        label: `Answer to ${action} on ${event}`,
        person,
        options,
        sign: async (answer, reason) => ({
          ...(await (answer === "approve"
            ? post("approve", { event, action, reason, request })
            : post("deny", { event, action, reason, withdraw: answer === "withdraw" }))),
          note: { approve: `You approved it: ${then}.`, deny: "You denied it." }[answer],
        }),
      }),
  ];
}

export function denialCard({ event, action, by, index, reason, withdrawable }, person) {
  return card(
    "h3",
    action,
    tag("denied", "bad"),
    facts([["By", name(by), because(reason)]]),
    quiet("It stands until it is withdrawn or released, except for a request that they approve."),
    withdrawable &&
      cardForm({
        key: `denial ${index}`,
        summary: "Withdraw…",
        label: `Denial of ${action} on ${event}`,
        person,
        options: option("withdraw", "Withdraw", WITHDRAW),
        sign: (_, why) => post("deny", { event, action, reason: why, withdraw: true }),
      }),
  );
}

/** On its event's page it is not `linked`, and the question is there already. */
export function requestCard(request, person, { linked = true } = {}) {
  const state = tag(`${request.state}: ${request.standing}`, TONES[request.state]);
  const rows = [
    linked && ["Event", eventLink(request.event)],
    ["Asked", ago(request.time), " by ", name(request.by)],
    ...phrased(request.facts).filter(([term]) => linked || term !== "Question"),
  ];
  return card(linked ? "h2" : "h3", request.action, state, facts(rows), form(request, person));
}

export function approvalsView() {
  const settings = { path: "approvals", key: "request", draw: requestCard };
  const none = "No request waits. One that was approved or denied is on its event's page.";
  return page(
    "Approvals",
    pagedList({ ...settings, label: "Requests", query: { show: "waiting" }, none }),
    h("h2", {}, "Stranded"),
    h("p", {}, "As things stand, these would not run even if they were approved."),
    pagedList({ ...settings, label: "Stranded", query: { show: "stranded" } }),
  );
}
