// Actions that need a second look: in doubt, failed, or resting on a superseded verdict.

import { post } from "./api.js";
import { json } from "./diff.js";
import { h } from "./dom.js";
import { cardForm, option } from "./forms.js";
import { EVENT_FILTERS, pagedList } from "./lists.js";
import { refresh } from "./live.js";
import { ago, eventLink, facts, name, names, quiet, tag } from "./words.js";

const STATES = {
  "in-doubt": ["running or in doubt", "warn", "It may still be running, or have taken effect."],
  failed: ["failed", "bad", "It may have partly taken effect."],
  done: ["done", "good", "It has already taken effect once."],
  released: ["released", ""],
};
const PARTS = [
  ["in_doubt", "In doubt or failed", "Each stays blocked until it ends well or is released."],
  ["superseded", "On superseded verdicts", "The verdict changed. Check whether they need undoing."],
  ["all", "All actions", "Every one that was authorised."],
];

function form({ event, action, authorisation, state, releasable, review }, person) {
  const sign = (choice, reason) => {
    const values = { event, action, reason, verdict: review };
    if (choice === "review") return post("review", values);
    return post("release", { ...values, seen: authorisation, done: state === "done" });
  };
  return cardForm({
    key: authorisation,
    summary: review ? (releasable ? "Review or release…" : "Review…") : "Release…",
    label: `${action} on ${event}`,
    prompt: "What you checked",
    person,
    options: [
      review && option("review", h("b", {}, "Mark as reviewed"), ": it does not run again"),
      releasable &&
        option("release", h("b", {}, "Release"), `: it may run once more. ${STATES[state][2]}`),
    ],
    sign,
  });
}

export function actionCard(action, person, { linked = true } = {}) {
  const basis = action.receipt ? `the verdict at entry ${action.receipt}` : "its own recollection";
  const { barred, releasable, review, discounted_approvers: discounted } = action;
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
    (releasable || review) &&
      (barred ? quiet(`You cannot sign for it. ${barred}`) : form(action, person)),
    action.needs_upgrade &&
      quiet(
        "It stays listed: marking it as reviewed needs ",
        h("code", {}, "cowitness upgrade"),
        ".",
      ),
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
