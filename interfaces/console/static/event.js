// One event. For someone who can sign on it, nothing on screen changes until they ask.

import { actionCard } from "./actions.js";
import { get, getBytes } from "./api.js";
import { denialCard, requestCard } from "./approvals.js";
import { ranWith } from "./arguments.js";
import { claimsCompared } from "./claims.js";
import { fill, h, reconcile, redraw, tell } from "./dom.js";
import { cannot, card, folding } from "./forms.js";
import { disputeAfter } from "./inbox.js";
import { phrase, phrased } from "./phrases.js";
import { reopeningForm } from "./reopening.js";
import { rulingForm } from "./ruling.js";
import { holdBack } from "./steady.js";
import { ago, bullets, eventHref, facts, heading, name, names, quiet, tag, when } from "./words.js";

const TONES = { Settled: "good", "One witness": "warn", Halted: "bad", "Held up": "bad" };
const MOST_TOLD = 6;

const halted = (status) =>
  (status.directive.startsWith("HALT") || status.held_up) && !status.closed;

/** What the claims and the forms are drawn from. */
function weighed({ status: { actions, requests, listed_actions, ...rest }, ...found }) {
  return JSON.stringify([rest, found.barred, found.version, found.reopenable, found.may_reword]);
}

/** All that is on screen. Why an action cannot run is left out, since that may cite the time. */
function whole(found) {
  const requests = found.requests.map(({ request, state, standing }) => [request, state, standing]);
  return JSON.stringify([weighed(found), found.steps, found.actions, found.denials, requests]);
}

function summary({ state, meaning, facts: rows }, { receipt }) {
  const since = receipt && h("span", { class: "quiet" }, ago(receipt.time));
  const verdict = [tag(state, TONES[state]), " ", phrase(meaning), " ", since];
  return [h("p", { class: "verdict" }, verdict), facts(phrased(rows))];
}

function step({ index, time, kind, sentence, facts: rows, set_aside: setAside }) {
  const line = ([term, value]) =>
    h("p", { class: "detail" }, h("span", { class: "quiet" }, term, ": "), value);
  return h(
    "li",
    { class: ["escalation", "overdue"].includes(kind) ? "halt" : "" },
    quiet(when(time), index === null ? " · not yet on record" : ` · entry ${index}`),
    h("p", {}, sentence, setAside && [" ", tag("earlier round, not counted")]),
    phrased(rows).map(line),
  );
}

function shadowCard({ action, by, time, index, cause, outcome, ...call }) {
  const tags = [tag("not gated", "warn"), call.released && tag("released")];
  const rows = [
    ["Ran", ago(time), " by ", name(by), `, at entry ${index}, with no authorisation`],
    cause && ["The gate would refuse it as", h("code", {}, cause)],
    ["Outcome", outcome ?? "not on record"],
  ];
  return card("h3", action, tags, facts(rows), ranWith(call));
}

/** A list under a heading, which is hidden while the list is empty. */
function section(title, itemsOf, key, draw, list = h("ul", { class: "cards" })) {
  const element = h("section", { hidden: true }, h("h2", {}, title), list);
  const update = (found, person) => {
    reconcile(list, itemsOf(found), key, (item) => draw(item, person, { linked: false }));
    element.hidden = itemsOf(found).length === 0;
  };
  return { element, update };
}

/** What has followed from the person's own entry, by the log. */
function followed({ what, index, next }, { status, steps }) {
  const since = steps.filter((each) => each.index > index).map((each) => each.sentence);
  const inShadow = status.not_gated.filter((each) => !each.released).map((each) => each.action);
  const free = status.listed_actions.filter((e) => !e.lacks.length && !inShadow.includes(e.action));
  const waits = status.unfinished_rulings.some((each) => each.index === index);
  const superseded = status.actions.some(
    (each) => each.superseded && !each.reviewed && !each.undone,
  );
  return h(
    "div",
    { class: `notice ${waits ? "warn" : "good"}` },
    h("p", {}, h("b", {}, `Your ${what} is recorded as entry ${index}.`)),
    bullets([
      waits && "It waits for another person.",
      ...since.slice(0, MOST_TOLD),
      since.length > MOST_TOLD && "The timeline has the rest.",
      free.length > 0 && [
        ["Free to start: ", names(free.map((each) => each.action))],
        ". Each call is still checked against the policy.",
      ],
      superseded && h("b", {}, "An action relied on an earlier verdict: see below."),
    ]),
    next && h("a", { href: eventHref(next) }, "Next dispute"),
    next === "" && "No other dispute is in the list.",
  );
}

export function eventView(event) {
  const title = heading(event);
  const outcome = h("div", { tabindex: "-1" });
  const body = h("div", {}, quiet("Reading the event…"));
  const sections = [
    section("Requests for approval", (found) => found.requests, "request", requestCard),
    section("Denials", (found) => found.denials, "index", denialCard),
    section("Actions", (found) => found.actions, "authorisation", actionCard),
    section("Ran in shadow", (found) => found.not_gated, "index", shadowCard),
    section("Timeline", (found) => found.steps, "index", step, h("ol", { class: "timeline" })),
  ];
  let [shown, person, recorded] = [null, null, null];

  function drawBody(found) {
    const { status, comparison } = found;
    const load = (digest) => getBytes("evidence", { event, digest });
    const known = shown && new Set(statementsOf(shown.status).map((said) => said.statement));
    fill(
      body,
      summary(found.summary, status),
      h("h2", {}, "Claims"),
      comparison.claims.length === 0 &&
        h("p", {}, status.erased ? "They were erased." : "No one has given a claim."),
      claimsCompared(status, comparison, { load, known }),
      ruling(found, person, signed),
      found.reopenable && reopeningForm(status, found.may_reword, person, signed),
    );
    body.classList.remove("outdated");
  }

  async function show() {
    const found = await get("event", { event, compare: "yes" });
    const isOutdated = !shown || body.matches(".outdated") || weighed(found) !== weighed(shown);
    if (isOutdated) drawBody(found);
    else
      for (const each of body.querySelectorAll(".preview")) each.dispatchEvent(new Event("renew"));
    shown = found;
    holdBack(body, null);
    for (const { update } of sections) update(found, person);
    if (recorded) fill(outcome, followed(recorded, found));
  }

  async function signed(what, { index }) {
    const text = ` is recorded as entry ${index}.`;
    if (!title.isConnected) return tell("good", name(event), `: your ${what}${text}`);
    recorded = { what, index, next: await disputeAfter(shown.status).catch(() => null) };
    body.classList.add("outdated");
    await show().catch(() => {
      // It stands all the same, and the next reading draws the event anew.
      fill(outcome, h("p", { class: "notice good" }, `Your ${what}${text}`));
      fill(body);
      shown = null;
    });
    outcome.focus();
    scrollTo(0, 0);
  }

  function offer(found) {
    if (weighed(found) !== weighed(shown)) {
      body.classList.add("outdated");
      for (const each of body.querySelectorAll("form > button")) each.disabled = true;
    }
    const showOrTell = () => show().catch((error) => tell("bad", error.message));
    holdBack(body, { text: whatChanged(shown, found), show: showOrTell });
  }

  /** Someone who has just signed is watching what follows, until they open another form. */
  function isReading() {
    if (element.querySelector("[data-signed]")) return false;
    const forms = [...element.querySelectorAll("form")];
    return recorded ? forms.some((each) => each.checkVisibility()) : forms.length > 0;
  }

  async function read(head) {
    person = head.person;
    const before = shown;
    let found;
    try {
      found = await get("event", { event });
    } catch (error) {
      if (shown || !error.definite) throw error;
      return redraw(body, error.message, (text) => h("p", { class: "notice bad" }, text));
    }
    if (shown !== before || element.querySelector("form[aria-busy]")) return;
    if (shown && whole(found) === whole(shown)) return;
    await (shown && isReading() && !found.status.erased ? offer(found) : show());
    for (const each of element.querySelectorAll("[data-signed]")) delete each.dataset.signed;
  }

  const back = h("a", { class: "back", href: "#/disputes" }, "All disputes");
  const lists = sections.map((each) => each.element);
  const element = h("article", {}, back, outcome, title, body, lists);
  return { title: event, element, read };
}

function statementsOf({ witnesses, oracles }) {
  return [...witnesses, ...oracles].flatMap((speaker) => speaker.statements);
}

const discounted = (status) =>
  statementsOf(status).filter((said) => said.standing === "discounted").length;

/** The first new entry is the cause of the others, and an action that started matters most. */
function whatChanged(before, now) {
  const known = new Set(before.steps.map((each) => each.index));
  const added = now.steps.filter((each) => !known.has(each.index));
  const telling = ({ kind }, at) => at === 0 || ["resolution", "authorisation"].includes(kind);
  const told = added.filter(telling).slice(-2);
  const revoked = discounted(now.status) > discounted(before.status);
  return [
    "This event changed while you were reading.",
    ...(revoked ? ["A witness's key was revoked."] : told.map((each) => each.sentence)),
  ].join(" ");
}

function ruling({ status, comparison, barred }, person, signed) {
  if (status.closed) return null;
  if (barred) return halted(status) && cannot(`You cannot rule on this. ${barred}`);
  const form = rulingForm(status, comparison, person, signed);
  const folded = (text) => folding(text, form);
  if (status.unfinished_rulings.some((each) => each.current && each.by === person.name)) {
    return folded("Change your ruling");
  }
  if (status.ruling) return folded("Overrule this ruling");
  if (!halted(status)) return folded("This event waits for no one. Rule on it anyway");
  return h("div", { class: "signing" }, h("h2", {}, "Your ruling"), form);
}
