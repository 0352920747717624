// Actions that need a second look: in doubt, failed, or resting on a superseded verdict.

import { post } from "./api.js";
import { folded } from "./diff.js";
import { announce, h, reconcile, redraw } from "./dom.js";
import { lockWhenGone, signingForm, textBox } from "./forms.js";
import { ago, eventHref, facts, more, name, tag, whyReadOnly } from "./words.js";

const STATES = {
  "in-doubt": ["running or in doubt", "warn"],
  failed: ["failed", "bad"],
  done: ["done", "good"],
  released: ["released", ""],
};

const json = (value) => h("code", {}, folded(JSON.stringify(value)));

function releaseForm({ event, action, authorisation, state }, person) {
  const reason = textBox([authorisation], "What you checked (signed, and kept with the event)");
  const warning = h(
    "p",
    {},
    state === "in-doubt"
      ? "It may still be running, or have taken effect. "
      : "It may have partly taken effect. ",
    "Check first: a release lets it run once more.",
  );
  const button = h("button", { class: "primary" }, "Sign as ", name(person.name), ": release");
  const form = signingForm(`Release ${action}`, [warning, reason.element], button, async () => {
    const values = { event, action, seen: authorisation, reason: reason.box.value };
    const receipt = await post("release", values);
    reason.clear();
    document.getElementById("view").focus({ preventScroll: true });
    announce(`The release of ${action} is recorded as entry ${receipt.index}.`, { visibly: true });
  });
  return h("details", { open: reason.box.value !== "" }, h("summary", {}, "Release…"), form);
}

function card(action, person, { linked, releasable = true }) {
  const basis = action.receipt ? `the verdict at entry ${action.receipt}` : "its own recollection";
  const readOnly = whyReadOnly(person);
  const row = h(
    "li",
    {},
    h(
      "h3",
      {},
      name(action.action),
      tag(...STATES[action.state]),
      action.superseded && tag("verdict superseded", "bad"),
    ),
    facts([
      linked && ["Event", h("a", { href: eventHref(action.event) }, action.event)],
      ["Started", ago(action.time), " by ", name(action.by), `, on ${basis}`],
      action.arguments !== null && ["Arguments", json(action.arguments)],
      action.result !== null && ["Result", json(action.result)],
    ]),
    releasable &&
      action.needs_person &&
      (readOnly
        ? h("p", { class: "quiet" }, `You cannot release it: ${readOnly}.`)
        : releaseForm(action, person)),
  );
  return lockWhenGone(row, "This action changed while you were writing. Look at it again.");
}

export function drawActions(list, actions, person, options) {
  reconcile(
    list,
    actions,
    (action) => [action, person],
    (action) => card(action, person, options),
  );
}

export function actionsView() {
  const part = (title, text, key, releasable) => {
    const list = h("ul", { class: "cards" });
    const note = h("p", { class: "quiet" });
    const update = (overview) => {
      drawActions(list, overview[key].items, overview.person, { linked: true, releasable });
      redraw(note, overview[key].count ? more(overview[key]) : "None.", (words) => words);
    };
    return { update, element: h("section", {}, h("h2", {}, title), h("p", {}, text), list, note) };
  };
  const parts = [
    part(
      "In doubt or failed",
      "Each stays blocked until it ends well or a person releases it.",
      "in_doubt",
      true,
    ),
    part(
      "On superseded verdicts",
      "The verdict changed after these were authorised. Check whether they need undoing.",
      "superseded",
      false,
    ),
  ];
  return {
    title: "Actions",
    element: h(
      "article",
      {},
      h("h1", { tabindex: "-1" }, "Actions"),
      parts.map((each) => each.element),
    ),
    showLists: (overview) => parts.forEach((each) => each.update(overview)),
  };
}
