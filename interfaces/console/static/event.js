// One event. While a person can rule on it, the claims on screen change only when they ask.

import { drawActions } from "./actions.js";
import { get, getBytes } from "./api.js";
import { claimCards, distinctClaims, evidenceOf } from "./claims.js";
import { folded } from "./diff.js";
import { fill, h, redraw } from "./dom.js";
import { fetchSmallFiles } from "./evidence.js";
import { rulingForm } from "./ruling.js";
import { drawTimeline } from "./timeline.js";
import { ago, eventHref, facts, name, names, sentence, tag, utc, whyReadOnly } from "./words.js";

const VERDICTS = {
  CONSENSUS_REACHED: ["Settled", "good"],
  SINGLE_WITNESS: ["One witness", "warn"],
  PENDING: ["Pending", ""],
  DIVERGENCE_ESCALATED: ["Halted", "bad"],
  CONSENSUS_FAILED: ["Halted", "bad"],
};

const halted = (status) => status.directive.startsWith("HALT") && !status.closed;
const weighed = ({ actions, ...rest }) => JSON.stringify(rest);

export function eventView(event) {
  const heading = h("h1", { tabindex: "-1" }, event);
  const outcome = h("div", { tabindex: "-1" });
  const body = h("div", {}, h("p", { class: "quiet" }, "Reading the event…"));
  const changed = h("div", { class: "changed", role: "alert" });
  const actions = h("ul", { class: "cards" });
  const actionsSection = h("section", { hidden: true }, h("h2", {}, "Actions"), actions);
  const timeline = h("ol", { class: "timeline" });
  const timelineSection = h("section", { hidden: true }, h("h2", {}, "Timeline"), timeline);
  let shown = null;
  let person = null;
  let next = null;
  let recorded = null;

  async function show(status) {
    const claims = distinctClaims(status);
    const load = (digest) => getBytes("evidence", { event, digest });
    const texts = await fetchSmallFiles(load, claims.flatMap(evidenceOf));
    const known = shown && statementsOf(shown);
    shown = status;
    redraw(changed, null, () => null);
    fill(
      body,
      summary(status),
      h("h2", {}, "Claims and evidence"),
      claims.length === 0 &&
        h("p", {}, status.erased ? "They were erased." : "No one has given a claim."),
      claimCards(status, claims, { load, texts, known }),
      ruling(status, claims, person, signed),
    );
  }

  async function signed(receipt) {
    recorded = receipt;
    try {
      await show((await get("event", { event })).status);
    } catch {
      fill(body); // the ruling stands all the same, and the next update draws it
      shown = null;
    }
    drawOutcome();
    outcome.focus();
    scrollTo(0, 0);
  }

  function showLists({ disputes }) {
    next = disputes.items.findLast((each) => each.event !== event)?.event ?? "";
    drawOutcome();
  }

  function drawOutcome() {
    const superseded = shown?.actions.some((action) => action.superseded);
    redraw(
      outcome,
      { recorded, next, superseded },
      () =>
        recorded &&
        h(
          "p",
          { class: "notice good" },
          `Your ruling is recorded as entry ${recorded.index}. `,
          superseded && h("b", {}, "An action relied on an earlier verdict: see below. "),
          next && h("a", { href: eventHref(next) }, "Next dispute"),
          next === "" && "No other dispute is open.",
        ),
    );
  }

  function offer(status) {
    const onclick = async () => {
      await show(status);
      heading.focus();
    };
    body.querySelector("form > button").disabled = true;
    redraw(changed, weighed(status), () => [
      h("p", {}, h("b", {}, whatChanged(shown, status)), " What you typed is kept."),
      h("button", { type: "button", onclick }, "Show it as it stands now"),
    ]);
  }

  async function read(head) {
    person = head.person;
    const before = shown;
    let found;
    try {
      found = await get("event", { event });
    } catch (error) {
      if (shown || error.status === 401 || !(error.status < 500)) throw error;
      return redraw(body, error.message, (text) => h("p", { class: "notice bad" }, text));
    }
    const { status, steps } = found;
    if (shown !== before || body.querySelector("form[aria-busy]")) return;
    if (!shown || weighed(status) !== weighed(shown)) {
      const mayRule = body.querySelector("form:not(details:not([open]) form)");
      await (mayRule ? offer(status) : show(status));
    }
    drawOutcome();
    drawActions(actions, status.actions, person, { linked: false });
    drawTimeline(timeline, steps);
    actionsSection.hidden = actions.children.length === 0;
    timelineSection.hidden = false;
  }

  const back = h("a", { class: "back", href: "#/disputes" }, "All disputes");
  const parts = [back, outcome, heading, body, actionsSection, timelineSection, changed];
  return { title: event, element: h("article", {}, parts), read, showLists };
}

function statementsOf({ witnesses, oracles }) {
  const all = [...witnesses, ...oracles].flatMap((speaker) => speaker.statements);
  return new Set(all.map((said) => said.statement));
}

function whatChanged(before, now) {
  if (now.erased) return "This event was erased while you were reading.";
  if (now.ruling) return `${now.ruling.by} ruled on this event while you were reading.`;
  return `${now.seen === before.seen ? "This event" : "The testimony"} changed while you were reading.`;
}

function summary(status) {
  const { ruling, receipt } = status;
  const [word, tone] = ruling?.void ? ["Void", ""] : VERDICTS[status.verdict];
  const acted = [...new Set(status.actions.map((each) => each.action))];
  const because = (reason) => (reason ? [": ", h("q", {}, folded(reason))] : "");
  return [
    h(
      "p",
      { class: "verdict" },
      tag(word, tone),
      ` ${sentence(status.directive)} `,
      receipt && h("span", { class: "quiet" }, ago(receipt.time)),
    ),
    facts([
      ["Policy", name(status.policy), `, ${status.needs}`],
      status.deadline && ["Deadline", utc(status.deadline), status.deadline_passed && ", passed"],
      ...status.findings.map((each) => [
        "Finding",
        name(each.by),
        `, ${each.result}`,
        because(each.reason),
      ]),
      ruling && ["Ruling", name(ruling.by), because(ruling.reason)],
      status.claim && ["Stands", h("code", {}, folded(JSON.stringify(status.claim)))],
      status.actions.length > 0 && ["Acted on", names(acted), ": see Actions below"],
      status.composite && ["Note", "Decided field by field: no one witness signed it whole."],
      status.imported && [
        "Imported",
        "The importer held the keys, so the agents did not sign this.",
      ],
      status.erased && ["Erased", "The content is gone. The verdict rests on its digests."],
    ]),
  ];
}

function ruling(status, claims, person, signed) {
  const note = (...text) => h("p", { class: "quiet" }, text);
  const readOnly = whyReadOnly(person);
  if (status.closed) return null;
  if (readOnly) return halted(status) && note(`You cannot rule on this: ${readOnly}.`);
  if (status.ruling) {
    return note("To overrule a ruling, use ", h("code", {}, "cowitness resolve --replace"), ".");
  }
  const form = rulingForm(status, claims, person, signed);
  if (halted(status)) return [h("h2", {}, "Your ruling"), form];
  return h("details", {}, h("summary", {}, "This event waits for no one. Rule on it anyway"), form);
}
