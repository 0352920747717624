// The list of requests for approval, and the rows for a request and for a denial.

import { post } from "./api.js";
import { h } from "./dom.js";
import { card, cardForm, option } from "./forms.js";
import { CALL_FILTERS, linkRow, page, pagedList } from "./lists.js";
import { because } from "./phrases.js";
import { facts, name, quiet, tag } from "./words.js";

export const TONES = { waiting: "warn", approved: "good", denied: "bad", stranded: "bad" };
const SHOWN = [
  ["Waiting for anyone", { show: "waiting" }],
  ["Waiting for you", { show: "mine" }],
  ["Approved, and not yet run", { show: "approved" }],
  ["Denied", { show: "denied" }],
  ["Stranded: cannot run", { show: "stranded" }],
  ["All that have not run", { show: "all" }],
];

export const requestHref = ({ request, event }) =>
  `#/requests/${request}?${new URLSearchParams({ event })}`;

/** No list has a form for a request: it is answered on its own page, where all of it is shown. */
export function requestCard(request) {
  const { action, time, gist, state, standing, by, obstacle } = request;
  const who = [tag(state, TONES[state]), " ", name(by), ` · ${obstacle ?? standing}`];
  return linkRow(requestHref(request), action, time, gist && h("code", {}, gist), who);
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
        options: option("withdraw", "Withdraw", " your denial and your approvals of this action"),
        sign: (_, why) => post("deny", { event, action, reason: why, withdraw: true }),
      }),
  );
}

export function requestsView() {
  const settings = { path: "requests", key: "request", draw: requestCard, filters: CALL_FILTERS };
  const none = "None. Those that ran are under Actions.";
  return page("Requests", pagedList({ ...settings, label: "Requests", choices: SHOWN, none }));
}
