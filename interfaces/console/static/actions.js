// Actions that need a second look: in doubt, failed, or resting on a superseded verdict.

import { post } from "./api.js";
import { ranWith } from "./arguments.js";
import { cannot, card, cardForm, option } from "./forms.js";
import { CALL_FILTERS, page, pagedList } from "./lists.js";
import { phrased } from "./phrases.js";
import { ago, eventLink, facts, name, tag } from "./words.js";

const TONES = { "in-doubt": "warn", failed: "bad", done: "good", unknown: "warn" };
const RISKS = {
  "in-doubt": "It may still be running, or have taken effect.",
  failed: "It may have partly taken effect.",
  done: "It has already taken effect once.",
};
const SHOWN = [
  ["Need a person", { show: "waiting" }],
  ["All actions, by event", { show: "all" }],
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
    sign: async (choice, reason) => {
      const send = (verb) => post(verb, { event, action, reason, ...shown[verb] });
      const { index } = await send(choice);
      if (choice !== "release" || !may.includes("review")) return { index };
      // The release stands whatever becomes of its review, and the action then stays listed.
      const unreviewed = (error) => ({ note: `It is not marked as reviewed. ${error.message}` });
      return { index, note: (await send("review").catch(unreviewed)).note };
    },
  });
}

export const actionTags = (action) => [
  tag(action.standing, TONES[action.state]),
  action.superseded && tag("verdict superseded", action.reviewed ? "" : "bad"),
  action.undone ? tag("undone") : action.reviewed && tag("reviewed"),
];

export function actionCard(action, person, { linked = true } = {}) {
  const rows = [
    linked && ["Event", eventLink(action.event)],
    ["Started", ago(action.time), " by ", name(action.by), `, ${action.basis}`],
    ...phrased(action.facts),
  ];
  const parts = [facts(rows), ranWith(action), form(action, person)];
  return card(linked ? "h2" : "h3", action.action, actionTags(action), parts);
}

export function actionsView() {
  const settings = {
    path: "actions",
    key: "authorisation",
    draw: actionCard,
    filters: CALL_FILTERS,
  };
  const none = "None. An action needs a person if it failed, is in doubt, or its verdict changed.";
  return page("Actions", pagedList({ ...settings, label: "Actions", choices: SHOWN, none }));
}
