// One request: all that would run, the person's answer, and what became of it.

import { get, post } from "./api.js";
import { TONES, requestHref } from "./approvals.js";
import { foldedValues, values } from "./arguments.js";
import { fill, h, redraw, tell } from "./dom.js";
import { cannot, folding, labelled, remember, signingForm } from "./forms.js";
import { because, phrase, phrased } from "./phrases.js";
import { holdBack } from "./steady.js";
import { ago, eventLink, facts, heading, name, names, notice, quiet, tag } from "./words.js";

const ANSWERS = {
  approve: { title: "Approve", noun: "approval", tone: "primary" },
  deny: { title: "Deny", noun: "denial", also: " That holds on this event for any arguments." },
  withdraw: { title: "Withdraw", noun: "withdrawal" },
};
const ENDINGS = { done: "good", failed: "bad" };
const PLAIN_APPROVAL = "Read and approved.";

const section = (title, ...parts) => h("section", {}, h("h2", {}, title), parts);

/** What the request asks for. Only an erasure changes it. */
function asked({ question, arguments: given, claim, source, last }, onwhole) {
  const differs = [...given, ...claim].some((each) => each.change);
  const lastLink = last && h("a", { href: requestHref(last) }, "its last request");
  return [
    question && h("p", { class: "question", dir: "auto" }, question),
    section(
      "The call",
      last &&
        quiet(differs ? "Changes from " : "The same as ", lastLink, differs && " are marked", "."),
      given.length > 0 ? values("Arguments", given, onwhole) : quiet("No arguments are on record."),
    ),
    claim.length > 0 &&
      section("The claim that it rests on", quiet(phrase(source)), values("Claim", claim, onwhole)),
  ];
}

function standing({ state, fate, attempt, successor, event }) {
  const tone = state === "started" ? (ENDINGS[attempt.state] ?? "warn") : (TONES[state] ?? "plain");
  const newer =
    successor && h("a", { href: requestHref({ request: successor, event }) }, "Read it");
  return notice(tone, phrase(fate), " ", newer);
}

function details({ event, labels, terms, max_age: maxAge, answers }) {
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  const given = ({ by, answer, reason, time, late }) => [
    answer[0].toUpperCase() + answer.slice(1),
    [name(by), because(reason), " ", ago(time), late && tag("after it had started", "bad")],
  ];
  const isOpen = terms.length > 0;
  return facts([
    ["Event", eventLink(event)],
    pairs.length > 0 && ["Labels", names(pairs)],
    ...(isOpen ? phrased(terms) : answers.map(given)),
    isOpen && maxAge && ["Goes stale", `A witness's statement counts for ${maxAge} once given.`],
  ]);
}

/** `choices` has, for each answer that the rules would admit, how the request would then stand. */
function answerForm({ request, action, state, choices, barred }, person, sign) {
  const offered = Object.entries(ANSWERS).filter(([answer]) => answer in choices);
  const why = barred && cannot(`You cannot approve it. ${barred}`);
  if (offered.length === 0) return why;
  const box = h("textarea", { rows: "2", placeholder: choices.approve && PLAIN_APPROVAL });
  const clear = remember(box, [request]);
  box.addEventListener("input", () => box.setCustomValidity(""));
  const control = ([value, { title, tone }]) => {
    const onclick = () => {
      const lacks = value !== "approve" && !box.value.trim();
      box.setCustomValidity(lacks ? "Say why. The agent and your colleagues read this." : "");
    };
    return h(
      "button",
      { name: "choice", value, class: state === "waiting" && tone, onclick },
      title,
    );
  };
  const effect = ([answer, { also }]) => [`If you ${answer}`, phrase(choices[answer]), also];
  const form = signingForm(
    `Answer to ${action}`,
    [facts(offered.map(effect)), labelled(["Reason (signed as ", name(person.name), ")"], box)],
    h("p", { class: "answers" }, offered.map(control)),
    (answer) => sign(answer, box.value.trim() ? box.value : PLAIN_APPROVAL, clear),
  );
  const hasAnswered = choices.withdraw && !(choices.approve && state === "waiting");
  if (hasAnswered) return folding("Change your answer…", form);
  return [why, h("section", { class: "signing answering" }, h("h2", {}, "Your answer"), form)];
}

/** What an answer rests on. The sentences are left out, since some tell how long ago it was. */
const weighed = ({ outlook, answers, attempt, arguments: given, claim, source }) =>
  JSON.stringify([outlook, answers, attempt?.state, given, claim, source]);

export function requestView(request, query) {
  const event = query.get("event") ?? "";
  const title = heading("Request");
  const [byline, call, about, answering] = [quiet(), h("div"), h("div"), h("div")];
  const [own, next] = [h("div", { tabindex: "-1" }), h("p", { class: "next" })];
  const state = h("div", { role: "status" }, quiet("Reading the request…"));
  const back = h("a", { class: "back", href: "#/" }, "For you");
  const parts = [back, title, byline, own, state, next, call, about, answering];
  const element = h("article", { class: "request" }, parts);
  let [shown, person, isStale, readings] = [null, null, false, 0];

  const load = () => get("request", { event, request });
  const differs = (found) => weighed(found) !== weighed(shown);

  function enable() {
    for (const each of answering.querySelectorAll("button")) {
      each.disabled = isStale || (each.value === "approve" && call.querySelector(".rest") !== null);
    }
  }

  function show(found) {
    [shown, isStale] = [found, false];
    holdBack(element, null);
    const { action, by, owner, time, question, claim, state: now, choices, barred } = found;
    fill(title, name(action));
    const ownedBy = owner && [", owned by ", name(owner)];
    fill(byline, "Asked by ", name(by), ownedBy, h("br"), ago(time));
    redraw(state, found.fate, () => standing(found));
    redraw(call, [question, found.arguments, claim, found.source], () => asked(found, enable));
    fill(about, section("Details", details(found), foldedValues("Result", found.result)));
    redraw(answering, [now, choices, barred], () => answerForm(found, person, sign));
    enable();
  }

  function report(tone, ...text) {
    if (!element.isConnected) return tell(tone, name(shown.action), ": ", text);
    fill(own, notice(tone, text));
    own.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  /** What followed is read from the ledger, since someone else may have been quicker. */
  async function sign(answer, reason, clear) {
    const [said, { noun }] = [{ event, action: shown.action, reason }, ANSWERS[answer]];
    const { index, refusal } = await (
      answer === "approve"
        ? post("approve", { ...said, request })
        : post("deny", { ...said, withdraw: answer === "withdraw" })
    ).catch((error) => ({ refusal: error }));
    const found = await load().catch(() => shown);
    readings += 1;
    if (refusal && (!refusal.definite || answer in found.choices)) throw refusal;
    if (!refusal) clear();
    show(found);
    if (refusal) return report("bad", `Your ${noun} was not recorded. The request changed first.`);
    const late = found.answers.some((each) => each.index === index && each.late);
    if (late) return report("bad", `Your ${noun} came too late. It is recorded as entry ${index}.`);
    report("plain", `Your ${noun} is recorded as entry ${index}.`);
  }

  async function read(head) {
    person = head.person;
    const reading = readings;
    let found;
    try {
      found = await load();
    } catch (error) {
      if (shown || !error.definite) throw error;
      return redraw(state, error.message, (text) => notice("bad", text));
    }
    if (reading !== readings || answering.querySelector("[aria-busy]")) return;
    const isWeighing = !own.hasChildNodes() || answering.querySelector("form")?.checkVisibility();
    if (!shown || (differs(found) && (!isWeighing || found.state === "erased"))) return show(found);
    isStale = differs(found);
    holdBack(element, isStale && { text: news(shown, found), show: () => show(found) });
    enable();
  }

  function showOverview({ mine }) {
    const other = mine.requests.items.find((each) => each.request !== request);
    const [href, text] = other
      ? [requestHref(other), "Next request"]
      : ["#/", "No other request waits for you"];
    if (own.hasChildNodes()) redraw(next, href, () => h("a", { href }, text));
  }

  return { title: "Request", element, read, showOverview };
}

function news(before, { answers, fate }) {
  const latest = answers.slice(before.answers.length).map(({ by }) => `${by} answered.`);
  const words = fate.map(([kind, value]) => (kind === "names" ? value.join(", ") : value));
  return [...latest, words.join("")].join(" ");
}
