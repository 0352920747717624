// Requests to run an action, which wait for people.

import { post } from "./api.js";
import { folded, json } from "./diff.js";
import { h } from "./dom.js";
import { cardForm, option } from "./forms.js";
import { EVENT_FILTERS, pagedList } from "./lists.js";
import { because } from "./summary.js";
import { ago, eventLink, facts, name, names, quiet, tag } from "./words.js";

const TONES = { waiting: "warn", approved: "good", denied: "bad" };

function form({ event, action, request, needed, approvals, denials }, person) {
  const among = (answers) => answers.some((each) => each.by === person.name);
  const last = approvals.length + 1 >= needed && denials.every((each) => each.by === person.name);
  const then = last ? "it may start at once" : "it still waits for others";
  return cardForm({
    key: request,
    summary: among([...approvals, ...denials]) ? "Change your answer…" : "Approve or deny…",
    label: `Answer to ${action} on ${event}`,
    person,
    options: [
      !among(approvals) && option("approve", h("b", {}, "Approve"), ` this one run: ${then}`),
      !among(denials) && option("deny", h("b", {}, "Deny"), ": blocked, whatever its arguments"),
      among([...approvals, ...denials]) && option("withdraw", h("b", {}, "Withdraw your answer")),
    ],
    sign: async (answer, reason) => ({
      ...(await post("answer", { event, action, request, answer, reason })),
      note: { approve: `You approved it: ${then}.`, deny: "You denied it." }[answer],
    }),
  });
}

export function requestCard(request, person, { linked = true } = {}) {
  const { approvals, denials, approvers, barred, state } = request;
  const answer = (word) => (each) => [word, name(each.by), because(each.reason)];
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
      linked && ["Event", eventLink(request.event)],
      linked && request.question && ["Question", folded(request.question)],
      ["Asked", ago(request.time), " by ", name(request.by)],
      ["Arguments", request.arguments === null ? "None" : json(request.arguments)],
      ["On the claim", json(request.claim)],
      request.when.length > 0 && ["Conditions", h("code", {}, request.when.join(" and "))],
      request.ref && ["Asked in", name(request.ref), "; the run may have another ref"],
      request.idempotent && ["Retries", "It may be tried again until it is done."],
      ["May answer", approvers ? names(approvers) : "The event's resolvers"],
      ...approvals.map(answer("Approved")),
      ...denials.map(answer("Denied")),
    ]),
    barred ? quiet(`You cannot answer it. ${barred}`) : form(request, person),
  );
}

export function approvalsView() {
  const { element, read } = pagedList({
    label: "Requests",
    path: "approvals",
    filters: EVENT_FILTERS,
    none: "No request waits. One that was approved or denied is on its event's page.",
    idOf: (each) => each.request,
    draw: requestCard,
  });
  const heading = h("h1", { tabindex: "-1" }, "Approvals");
  return { title: "Approvals", element: h("article", {}, heading, element), read };
}
