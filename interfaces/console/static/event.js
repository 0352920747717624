// One event. While a person can rule on it, the claims on screen change only when they ask.

import { actionCard } from "./actions.js";
import { get, getBytes } from "./api.js";
import { denialCard, requestCard } from "./approvals.js";
import { claimsCompared } from "./claims.js";
import { button, fill, h, reconcile, redraw, tell } from "./dom.js";
import { cannot } from "./forms.js";
import { disputeAfter } from "./inbox.js";
import { phrase, phrased } from "./phrases.js";
import { reopeningForm } from "./reopening.js";
import { rulingForm } from "./ruling.js";
import { ago, eventHref, facts, heading, name, notice, quiet, tag, when } from "./words.js";

const OPEN_FORM = "form:not(details:not([open]) form)";
const TONES = { Settled: "good", "One witness": "warn", Halted: "bad", "Held up": "bad" };

const halted = (status) =>
  (status.directive.startsWith("HALT") || status.held_up) && !status.closed;

/** What a ruling rests on. The rest follows the log without asking. */
function weighed({ status: { actions, requests, listed_actions, ...rest }, barred, version }) {
  return JSON.stringify([rest, barred, version]);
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

/** A list under a heading, which is hidden while the list is empty. */
function section(title, key, draw, list = h("ul", { class: "cards" })) {
  const element = h("section", { hidden: true }, h("h2", {}, title), list);
  const update = (items, person) => {
    reconcile(list, items, key, (item) => draw(item, person, { linked: false }));
    element.hidden = items.length === 0;
  };
  return { element, update };
}

export function eventView(event) {
  const title = heading(event);
  const outcome = h("div", { tabindex: "-1" });
  const body = h("div", {}, quiet("Reading the event…"));
  const changed = h("div", { class: "changed", role: "alert" });
  const reopening = h("div", { class: "reopening" });
  const sections = {
    requests: section("Requests for approval", "request", requestCard),
    denials: section("Denials", "index", denialCard),
    actions: section("Actions", "authorisation", actionCard),
    steps: section("Timeline", "index", step, h("ol", { class: "timeline" })),
  };
  let [shown, person, recorded] = [null, null, null];

  async function show() {
    const found = await get("event", { event, compare: "yes" });
    const { status, comparison } = found;
    const load = (digest) => getBytes("evidence", { event, digest });
    const known = shown && new Set(statementsOf(shown.status).map((said) => said.statement));
    shown = found;
    redraw(changed, null, () => null);
    fill(
      body,
      summary(found.summary, status),
      h("h2", {}, "Claims"),
      comparison.claims.length === 0 &&
        h("p", {}, status.erased ? "They were erased." : "No one has given a claim."),
      claimsCompared(status, comparison, { load, known }),
      ruling(found, person, signed),
    );
  }

  /** The next update then draws the event anew, with no warning that it has changed. */
  function forget() {
    fill(body);
    shown = null;
  }

  async function signed(receipt) {
    const text = `recorded as entry ${receipt.index}.`;
    if (!title.isConnected) return tell("good", "Your ruling on ", name(event), ` is ${text}`);
    recorded = `Your ruling is ${text} `;
    redraw(outcome, recorded, () => notice("good", recorded));
    await show().catch(forget); // the ruling stands all the same
    outcome.focus();
    scrollTo(0, 0);
  }

  async function drawOutcome(status) {
    const superseded = status.actions.some((each) => each.superseded && !each.reviewed);
    const waits = status.unfinished_rulings.some((each) => each.by === person.name);
    const next = await disputeAfter(status).catch(() => null);
    redraw(outcome, { recorded, next, superseded, waits }, () =>
      notice(
        waits ? "warn" : "good",
        recorded,
        waits && h("b", {}, "It waits for another person. "),
        superseded && h("b", {}, "An action relied on an earlier verdict: see below. "),
        next && h("a", { href: eventHref(next) }, "Next dispute"),
        next === "" && "No other dispute is in the list.",
      ),
    );
  }

  function offer(found) {
    const onclick = () =>
      show().then(
        () => title.focus(),
        (error) => tell("bad", error.message),
      );
    for (const each of body.querySelectorAll("form > button")) each.disabled = true;
    redraw(changed, weighed(found), () => [
      h("p", {}, h("b", {}, whatChanged(shown.status, found.status)), " What you typed is kept."),
      button("Show it as it stands now", onclick),
    ]);
  }

  async function read(head) {
    person = head.person;
    const before = shown;
    let found;
    try {
      found = await get("event", { event });
    } catch (error) {
      if (shown || !error.definite) throw error;
      return redraw(body, error.message, (text) => notice("bad", text));
    }
    if (shown !== before || body.querySelector("form[aria-busy]")) return;
    if (!shown || weighed(found) !== weighed(shown)) {
      const signing = [body, reopening].some((each) => each.querySelector(OPEN_FORM));
      await (shown && signing && !found.status.erased ? offer(found) : show());
    }
    const { reopenable, may_reword: mayReword, status } = found;
    redraw(reopening, [reopenable, mayReword, status.round], () => {
      return reopenable && reopeningForm(event, () => shown.status, mayReword, person, forget);
    });
    for (const [part, { update }] of Object.entries(sections)) update(found[part], person);
    if (recorded) await drawOutcome(found.status);
  }

  const back = h("a", { class: "back", href: "#/disputes" }, "All disputes");
  const lists = Object.values(sections).map((each) => each.element);
  const element = h("article", {}, back, outcome, title, body, reopening, lists, changed);
  return { title: event, element, read };
}

function statementsOf({ witnesses, oracles }) {
  return [...witnesses, ...oracles].flatMap((speaker) => speaker.statements);
}

const discounted = (status) =>
  statementsOf(status).filter((said) => said.standing === "discounted").length;

function whatChanged(before, now) {
  if (now.round !== before.round) return "This event was reopened while you were reading.";
  const what =
    now.ruling && now.ruling.index !== before.ruling?.index
      ? `${now.ruling.by} ruled on this event`
      : `${now.seen === before.seen ? "This event" : "The testimony"} changed`;
  const revoked = discounted(now) > discounted(before) ? " A witness's key was revoked." : "";
  return `${what} while you were reading.${revoked}`;
}

function ruling({ status, comparison, barred }, person, signed) {
  if (status.closed) return null;
  if (barred) return halted(status) && cannot(`You cannot rule on this. ${barred}`);
  const form = rulingForm(status, comparison, person, signed);
  const folded = (text) => h("details", { class: "signing" }, h("summary", {}, text), form);
  if (status.unfinished_rulings.some((each) => each.current && each.by === person.name)) {
    return folded("Change your ruling");
  }
  if (status.ruling) return folded("Overrule this ruling");
  if (!halted(status)) return folded("This event waits for no one. Rule on it anyway");
  return h("div", { class: "signing" }, h("h2", {}, "Your ruling"), form);
}
