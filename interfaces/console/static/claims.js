// An event's distinct claims: who signed each, where they differ, and on what evidence.

import { compared, folded, json } from "./diff.js";
import { h } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { phrase } from "./phrases.js";
import { counted, name, names, quiet, tag } from "./words.js";

const STANDINGS = { undecided: "bad", differs: "warn", near: "" };
const WITHOUT_CLAIM = { silent: "Silent: ", abstained: "Abstained: ", revoked: "Key revoked: " };
const FEW_EQUAL = 3;
const FIRST_CITED = 3;

const columns = (cells) => h("div", { class: "claims" }, cells);

/** `known` is the statements that the person has seen already, or null at first sight. */
export function claimsCompared(status, { claims, rows, aside }, { load, known }) {
  const speakers = [...status.witnesses, ...status.oracles];
  const equal = rows.filter((row) => row.standing === "same");
  const draw = (row) => pathRow(row, claims);
  const open = equal.length <= FEW_EQUAL || equal.length === rows.length;
  const cited = claims.some((claim) => claim.backers.some((each) => each.evidence.length));
  return [
    columns(claims.map((claim) => heading(claim, status, known))),
    rows.filter((row) => row.standing !== "same").map(draw),
    equal.length > 0 &&
      h(
        "details",
        { open },
        h("summary", {}, `${counted(equal.length, "value")} that no claim disputes`),
        equal.map(draw),
      ),
    Object.entries(WITHOUT_CLAIM).map(([state, label]) => {
      const found = speakers.filter((each) => each.state === state).map((each) => each.name);
      return found.length > 0 && quiet(label, names(found));
    }),
    cited && [h("h2", {}, "Evidence"), columns(claims.map((claim) => evidenceFor(claim, load)))],
    aside.length > 0 && [
      h("h2", {}, "Abstentions and amended claims"),
      columns(aside.map((said) => setAside(said, load))),
    ],
  ];
}

function heading({ label, backers }, status, known) {
  const stands = backers[0].claim_digest === status.claim_digest;
  const items = backers.map((said) => backer(said, status, known));
  return h(
    "section",
    { class: "claim", "aria-label": `Claim ${label}` },
    h("h3", {}, `Claim ${label}`, stands && tag("stands", "good")),
    h("ul", {}, items),
  );
}

function backer(said, { witnesses, oracles }, known) {
  const speaker = [...witnesses, ...oracles].find((each) => each.name === said.by);
  const peers = speaker.group.filter((peer) => peer !== speaker.name);
  return h(
    "li",
    {},
    name(speaker.name),
    known && !known.has(said.statement) && tag("new", "warn"),
    oracles.includes(speaker) && tag("oracle"),
    said.not_counted && tag(said.not_counted, "bad"),
    speaker.statements.some((each) => each.standing === "amended") && tag("amended"),
    said.imported && tag("imported"),
    peers.length > 0 && tag(["in a group with ", names(peers)]),
    Object.entries(said.notes).map(([field, text]) =>
      quiet(name(field), ": ", h("q", {}, folded(text))),
    ),
  );
}

function pathRow({ path, standing, values, tally, voters, asked }, claims) {
  const cell = (runs, label, wasAsked) =>
    h(
      "p",
      { class: "value" },
      label && h("b", { class: "letter" }, label),
      runs
        ? h("code", {}, compared(runs))
        : h("i", { class: "quiet" }, wasAsked ? "not stated" : "not asked"),
    );
  const same = standing === "same";
  return h(
    "div",
    { class: `field ${standing}`, role: "group", "aria-label": path },
    h(
      "p",
      {},
      h("b", {}, name(path)),
      !same && tag(standing, STANDINGS[standing]),
      voters && tag(["from ", names(voters)]),
      tally && h("span", { class: "quiet" }, " ", phrase(tally)),
    ),
    same && !values.includes(null)
      ? cell(values[0])
      : columns(values.map((runs, at) => cell(runs, claims[at].label, asked[at]))),
  );
}

function evidenceFor({ label, cited }, load) {
  const letter = () => h("b", { class: "letter" }, label);
  const draw = ({ by, evidence }) => [
    h("h3", {}, letter(), names(by), !evidence.length && " gave none"),
    evidenceList(load, evidence),
  ];
  const [first, rest] = [cited.slice(0, FIRST_CITED), cited.slice(FIRST_CITED)];
  const others = rest.flatMap((each) => each.by).length;
  const more = h("summary", {}, `Evidence of ${counted(others, "more witness", "more witnesses")}`);
  return h(
    "section",
    { class: "claim", "aria-label": `Evidence for ${label}` },
    first.map(draw),
    others > 0 && h("details", {}, more, rest.map(draw)),
  );
}

function setAside({ by, index, claim, evidence }, load) {
  const what = claim ? `claimed at entry ${index}, and amended it` : `abstained at entry ${index}`;
  return h(
    "div",
    { class: "claim" },
    h("h3", {}, name(by), ` ${what}`),
    claim && h("p", {}, json(claim)),
    evidenceList(load, evidence),
  );
}
