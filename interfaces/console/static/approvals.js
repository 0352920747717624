// Requests to run an action, which wait for people.

import { post } from "./api.js";
import { folded, json } from "./diff.js";
import { h } from "./dom.js";
import { cannot, cardForm, option } from "./forms.js";
import { EVENT_FILTERS, pagedList } from "./lists.js";
import { because } from "./summary.js";
import { ago, eventLink, facts, name, people, quiet, tag, when } from "./words.js";

const TONES = { waiting: "warn", approved: "good", denied: "bad", stranded: "bad" };
const WITHDRAW = ": it ends any denial or approval of yours on this action";

function form({ event, action, request, needed, approvals, denials, obstacle, choices }, person) {
  const among = (answers) => answers.some((each) => each.by === person.name);
  const last = approvals.length + 1 >= needed && denials.every((each) => each.by === person.name);
  const next = last ? "it may start at once" : "it still waits for others";
  const then = obstacle ? "as things stand, it still cannot run" : next;
  const lifts = among(denials) && ". Your denial stands for every other request";
  const barred =
    choices.approve && !among(approvals) && `You cannot approve it. ${choices.approve}`;
  const options = [
    !choices.approve &&
      !among(approvals) &&
      option("approve", h("b", {}, "Approve"), ` this one run: ${then}`, lifts),
    !choices.deny &&
      !among(denials) &&
      option("deny", h("b", {}, "Deny"), ": blocked on this event, whatever its arguments"),
    !choices.withdraw && option("withdraw", h("b", {}, "Withdraw your answer"), WITHDRAW),
  ].filter(Boolean);
  const first = choices.approve ? "Deny…" : "Approve or deny…";
  return [
    barred && cannot(barred),
    options.length > 0 &&
      cardForm({
        key: request,
        summary: choices.withdraw ? first : "Change your answer…",
        label: `Answer to ${action} on ${event}`,
        person,
        options,
        sign: async (answer, reason) => ({
          ...(await (answer === "withdraw"
            ? post("withdraw", { event, action, reason })
            : post("answer", { event, action, request, answer, reason }))),
          note: { approve: `You approved it: ${then}.`, deny: "You denied it." }[answer],
        }),
      }),
  ];
}

export function denialCard({ event, action, by, index, reason, withdrawable }, person) {
  return h(
    "li",
    {},
    h("h3", {}, name(action), tag("denied", "bad")),
    facts([["By", name(by), because(reason)]]),
    quiet("It stands until it is withdrawn or released, except for a request that they approve."),
    withdrawable &&
      cardForm({
        key: `denial ${index}`,
        summary: "Withdraw…",
        label: `Denial of ${action} on ${event}`,
        person,
        options: option("withdraw", h("b", {}, "Withdraw"), WITHDRAW),
        sign: (_, why) => post("withdraw", { event, action, reason: why }),
      }),
  );
}

export function requestCard(request, person, { linked = true } = {}) {
  const { approvals, denials, approvers, teams, obstacle, state } = request;
  const answer = (word) => (each) => [
    word,
    name(each.by),
    because(each.reason),
    each.lapses && h("span", { class: "quiet" }, " Lapses at ", when(each.lapses), "."),
  ];
  return h(
    "li",
    {},
    h(
      linked ? "h2" : "h3",
      {},
      name(request.action),
      tag(`${state}: ${approvals.length} of ${request.needed}`, TONES[state]),
    ),
    facts([
      obstacle && ["Obstacle", `${obstacle.message} ${obstacle.hint}`],
      linked && ["Event", eventLink(request.event)],
      linked && request.question && ["Question", folded(request.question)],
      ["Asked", ago(request.time), " by ", name(request.by)],
      ["Arguments", request.arguments === null ? "None" : json(request.arguments)],
      ["On the claim", json(request.claim)],
      request.when.length > 0 && ["Conditions", h("code", {}, request.when.join(" and "))],
      request.ref && ["Asked in", name(request.ref), "; the run may have another ref"],
      request.idempotent && ["Retries", "It may be tried again until it is done, while approved."],
      ["May answer", people(approvers, teams)],
      ...approvals.map(answer("Approved")),
      ...denials.map(answer("Denied")),
    ]),
    form(request, person),
  );
}

export function approvalsView() {
  const list = (label, show, none) =>
    pagedList({
      label,
      path: "approvals",
      query: { show },
      filters: EVENT_FILTERS,
      none,
      idOf: (each) => each.request,
      draw: requestCard,
    });
  const answered = "No request waits. One that was approved or denied is on its event's page.";
  const lists = [list("Requests", "waiting", answered), list("Stranded", "stranded", "None.")];
  const element = h(
    "article",
    { class: "spaced" },
    h("h1", { tabindex: "-1" }, "Approvals"),
    lists[0].element,
    h("h2", {}, "Stranded"),
    h("p", {}, "As things stand, these would not run even if they were approved."),
    lists[1].element,
  );
  const read = (head) => Promise.all(lists.map((each) => each.read(head)));
  return { title: "Approvals", element, read };
}
