// Actions that need a second look: in doubt, failed, or resting on a superseded verdict.

import { post } from "./api.js";
import { h } from "./dom.js";
import { cannot, card, cardForm, option } from "./forms.js";
import { page, pagedList } from "./lists.js";
import { refresh } from "./live.js";
import { phrased } from "./phrases.js";
import { ago, eventLink, facts, name, tag } from "./words.js";

const TONES = { "in-doubt": "warn", failed: "bad", done: "good", unknown: "warn" };
const RISKS = {
  "in-doubt": "It may still be running, or have taken effect.",
  failed: "It may have partly taken effect.",
  done: "It has already taken effect once.",
};
const PARTS = [
  ["in_doubt", "In doubt or failed", "Each waits until it ends, or is released or closed."],
  ["superseded", "On superseded verdicts", "The verdict changed. Check whether they need undoing."],
  ["all", "All actions", "Every one that was authorised."],
];

function form({ event, action, authorisation, seen, state, choices, review: verdict }, person) {
  const may = Object.keys(choices).filter((choice) => !choices[choice]);
  const why = Object.values(choices).find(Boolean);
  if (!may.length) return why && cannot(`You cannot sign for it. ${why}`);
  const risk = RISKS[state] ?? "It may have taken effect.";
  const labels = {
    review: ["Mark as reviewed", ": it does not run again"],
    release: ["Release", `: it may run once more, on the policy's terms. ${risk}`],
    close: ["Close", ": it does not run again, and no longer counts as running"],
  };
  const shown = { review: { verdict }, release: { verdict, seen }, close: { seen } };
  const verbs = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(may);
  return cardForm({
    key: authorisation,
    summary: `${verbs[0].toUpperCase()}${verbs.slice(1)}…`,
    label: `${action} on ${event}`,
    prompt: "What you checked",
    person,
    options: may.map((choice) => option(choice, ...labels[choice])),
    sign: (choice, reason) => post(choice, { event, action, reason, ...shown[choice] }),
  });
}

export function actionCard(action, person, { linked = true } = {}) {
  const tags = [
    tag(action.standing, TONES[action.state]),
    action.superseded && tag("verdict superseded", action.reviewed ? "" : "bad"),
    action.undone ? tag("undone") : action.reviewed && tag("reviewed"),
  ];
  const rows = [
    linked && ["Event", eventLink(action.event)],
    ["Started", ago(action.time), " by ", name(action.by), `, ${action.basis}`],
    ...phrased(action.facts),
  ];
  return card("h3", action.action, tags, facts(rows), form(action, person));
}

export function actionsView() {
  const parts = PARTS.map(([show, label, text]) => {
    const settings = { label, path: "actions", query: { show }, key: "authorisation" };
    const list = pagedList({ ...settings, draw: actionCard });
    const folding = { open: show !== "all", ontoggle: refresh };
    const title = h("summary", {}, h("h2", {}, label));
    const element = h("details", folding, title, h("p", {}, text), list.element);
    return { element, read: (head) => element.open && list.read(head) };
  });
  return page("Actions", ...parts);
}
