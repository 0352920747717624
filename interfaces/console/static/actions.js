// Actions that need a second look: in doubt, failed, or resting on a superseded verdict.

import { post } from "./api.js";
import { json } from "./diff.js";
import { h } from "./dom.js";
import { cannot, cardForm, option } from "./forms.js";
import { EVENT_FILTERS, pagedList } from "./lists.js";
import { refresh } from "./live.js";
import { ago, eventLink, facts, name, names, tag } from "./words.js";

const STATES = {
  "in-doubt": ["running or in doubt", "warn", "It may still be running, or have taken effect."],
  failed: ["failed", "bad", "It may have partly taken effect."],
  done: ["done", "good", "It has already taken effect once."],
  unknown: ["ended, outcome unknown", "warn", "It may have taken effect."],
  closed: ["closed by a person", "", "It may have taken effect."],
  released: ["released", ""],
};
const PARTS = [
  ["in_doubt", "In doubt or failed", "Each waits until it ends, or is released or closed."],
  ["superseded", "On superseded verdicts", "The verdict changed. Check whether they need undoing."],
  ["all", "All actions", "Every one that was authorised."],
];

function form({ event, action, authorisation: seen, state, choices, review }, person) {
  const may = Object.keys(choices).filter((choice) => !choices[choice]);
  const why = Object.values(choices).find(Boolean);
  if (!may.length) return why && cannot(`You cannot sign for it. ${why}`);
  const sign = (choice, reason) => {
    const values = { event, action, reason };
    if (choice === "close") return post("close", { ...values, seen });
    if (choice === "review") return post("review", { ...values, verdict: review });
    return post("release", { ...values, verdict: review, seen, done: state === "done" });
  };
  const labels = {
    review: ["Mark as reviewed", "it does not run again"],
    release: ["Release", `it may run once more, on the policy's terms. ${STATES[state][2]}`],
    close: ["Close", "it does not run again, and no longer counts as running"],
  };
  const verbs = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(may);
  return cardForm({
    key: seen,
    summary: `${verbs[0].toUpperCase()}${verbs.slice(1)}…`,
    label: `${action} on ${event}`,
    prompt: "What you checked",
    person,
    options: may.map((each) => option(each, h("b", {}, labels[each][0]), `: ${labels[each][1]}`)),
    sign,
  });
}

export function actionCard(action, person, { linked = true } = {}) {
  const basis = action.receipt ? `the verdict at entry ${action.receipt}` : "its own recollection";
  const { discounted_approvers: discounted } = action;
  return h(
    "li",
    {},
    h(
      "h3",
      {},
      name(action.action),
      tag(...STATES[action.state]),
      action.superseded && tag("verdict superseded", action.reviewed ? "" : "bad"),
      action.undone ? tag("undone") : action.reviewed && tag("reviewed"),
    ),
    facts([
      linked && ["Event", eventLink(action.event)],
      ["Started", ago(action.time), " by ", name(action.by), `, on ${basis}`],
      action.approvers.length > 0 && ["Approved by", names(action.approvers)],
      discounted.length > 0 && ["Key revoked", names(discounted), ", whose approval is void"],
      action.ref && ["Reference", name(action.ref)],
      action.arguments !== null && ["Arguments", json(action.arguments)],
      action.result !== null && ["Result", json(action.result)],
    ]),
    form(action, person),
  );
}

export function actionsView() {
  const parts = PARTS.map(([show, label, text]) => {
    const list = pagedList({
      label,
      path: "actions",
      query: { show },
      filters: EVENT_FILTERS,
      idOf: (each) => each.authorisation,
      draw: actionCard,
    });
    const folding = { open: show !== "all", ontoggle: refresh };
    const title = h("summary", {}, h("h2", {}, label));
    const element = h("details", folding, title, h("p", {}, text), list.element);
    return { element, read: (head) => element.open && list.read(head) };
  });
  const heading = h("h1", { tabindex: "-1" }, "Actions");
  return {
    title: "Actions",
    element: h("article", { class: "spaced" }, heading, ...parts.map((each) => each.element)),
    read: (head) => Promise.all(parts.map((each) => each.read(head))),
  };
}
