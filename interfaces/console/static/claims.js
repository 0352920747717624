// An event's distinct claims, side by side, each with who signed it and on what evidence.

import { marked } from "./diff.js";
import { h } from "./dom.js";
import { evidenceItem } from "./evidence.js";
import { name, names, spelled, tag } from "./words.js";

const CAVEATS = {
  equivocation: "signed two claims, counts for neither",
  late: "after the deadline, not counted",
  discounted: "key revoked, not counted",
};

function letter(at) {
  return (at >= 26 ? letter(Math.floor(at / 26) - 1) : "") + String.fromCharCode(65 + (at % 26));
}

/** In the manifest's order: putting the largest camp first would be a recommendation. */
export function distinctClaims(status) {
  const claims = new Map();
  for (const speaker of [...status.witnesses, ...status.oracles]) {
    for (const said of speaker.statements) {
      if (!said.claim || said.standing === "amended") continue;
      const digest = said.claim_digest;
      if (!claims.has(digest)) {
        const fields = new Map(Object.entries(said.claim));
        claims.set(digest, { digest, label: `Claim ${letter(claims.size)}`, fields, backers: [] });
      }
      claims.get(digest).backers.push({ speaker, said, oracle: status.oracles.includes(speaker) });
    }
  }
  return [...claims.values()];
}

export const backerNames = (claim) => [...new Set(claim.backers.map((by) => by.speaker.name))];
export const evidenceOf = (claim) => claim.backers.flatMap(({ said }) => said.evidence);

/** Every field, those that differ first. */
export function compareFields(claims) {
  const all = [...new Set(claims.flatMap((claim) => [...claim.fields.keys()]))].sort();
  const compared = all.map((field) => {
    const values = claims.map((claim) => spelled(claim.fields.get(field)));
    return { field, values, differs: new Set(values).size > 1 };
  });
  return compared.sort((one, other) => other.differs - one.differs);
}

/** `known` is the statements that the person has seen already, or null at first sight. */
export function claimCards(status, claims, { load, texts, known }) {
  const fields = compareFields(claims);
  const cards = claims.map((claim, at) => {
    const others = claims.filter((other) => other !== claim).flatMap(evidenceOf);
    const card = h(
      "section",
      { class: "claim", "aria-label": claim.label },
      h(
        "header",
        {},
        h("h3", {}, claim.label, claim.digest === status.claim_digest && tag("stands", "good")),
        h(
          "ul",
          {},
          claim.backers.map((each) => backer(each, known)),
        ),
      ),
      fields.map((field) => fieldRow(field, at)),
      h(
        "div",
        { class: "evidence" },
        claim.backers.map(({ speaker, said }) => [
          h(
            "h4",
            {},
            said.evidence.length ? "Evidence from " : "No evidence from ",
            name(speaker.name),
          ),
          h(
            "ul",
            {},
            said.evidence.map((item) => evidenceItem(load, item, others, texts)),
          ),
        ]),
      ),
    );
    card.style.gridRow = `span ${fields.length + 2}`;
    return card;
  });
  return [h("div", { class: "claims" }, cards), withoutClaim(status)];
}

function backer({ speaker, said, oracle }, known) {
  const peers = speaker.group.filter((peer) => peer !== speaker.name);
  return h(
    "li",
    {},
    name(speaker.name),
    known && !known.has(said.statement) && tag("new", "warn"),
    oracle && tag("oracle"),
    said.standing in CAVEATS && tag(CAVEATS[said.standing], "bad"),
    speaker.statements.some((each) => each.standing === "amended") && tag("amended"),
    said.imported && tag("imported"),
    peers.length > 0 && tag(["in a group with ", names(peers)]),
  );
}

function fieldRow({ field, values, differs }, at) {
  const stated = values.filter((value) => value !== undefined);
  const value =
    values[at] === undefined
      ? h("mark", { class: "absent" }, "not stated")
      : h("code", {}, marked(values[at], stated));
  return h(
    "dl",
    { class: differs ? "field differs" : "field" },
    h("dt", {}, name(field), differs && h("span", { class: "flag" }, " differs")),
    h("dd", {}, value),
  );
}

function withoutClaim(status) {
  const speakers = [...status.witnesses, ...status.oracles];
  const states = { silent: "Silent: ", abstained: "Abstained: ", revoked: "Key revoked: " };
  return Object.entries(states).map(([state, label]) => {
    const found = speakers.filter((each) => each.state === state).map((each) => each.name);
    return found.length > 0 && h("p", { class: "quiet" }, label, names(found));
  });
}
