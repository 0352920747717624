// How an event stands, in a few lines.

import { folded, json } from "./diff.js";
import { h } from "./dom.js";
import { ago, facts, name, names, people, sentence, tag, utc } from "./words.js";

const VERDICTS = {
  CONSENSUS_REACHED: ["Settled", "good"],
  SINGLE_WITNESS: ["One witness", "warn"],
  PENDING: ["Pending", ""],
  DIVERGENCE_ESCALATED: ["Halted", "bad"],
  CONSENSUS_FAILED: ["Halted", "bad"],
};

export const because = (reason) => (reason ? [": ", h("q", {}, folded(reason))] : "");

function finding({ index, by, result, claim_digest: digest, reason }, { claims, relettered }) {
  const upheld = claims.find((claim) => claim.backers[0].claim_digest === digest);
  const letters = Object.entries(relettered[index] ?? {}).map(
    ([then, now]) => `its ${then} is ${now ? `${now} here` : "since amended"}`,
  );
  return [
    "Finding",
    [name(by), `, ${result}`, upheld && ` Claim ${upheld.label}`, because(reason)],
    letters.length > 0 && h("b", {}, ` That was of an earlier brief: ${letters.join(", ")}.`),
  ];
}

function unfinished({ people: rulers, accepts, claim, reason, current }, needed) {
  const what = accepts ? ["accepts the claim of ", name(accepts)] : claim ? "states" : "voids it";
  return [
    "Ruling begun",
    [names(rulers), " ", what, claim && [" ", json(claim)], because(reason)],
    current ? tag(`waits: ${needed} people must give it`, "warn") : tag("of earlier testimony"),
  ];
}

export function summary(status, comparison, terms) {
  const { ruling, receipt, held_up: heldUp, policy_version: version } = status;
  const failed = [...status.witnesses, ...status.oracles].filter((each) => each.state === "failed");
  const [word, tone] = ruling?.void
    ? ["Void", ""]
    : heldUp
      ? ["Held up", "bad"]
      : VERDICTS[status.verdict];
  const acted = [...new Set(status.actions.map((each) => each.action))];
  const passed = status.deadline_passed || Date.parse(status.deadline) <= Date.now();
  const labels = Object.entries(status.labels).map(([key, value]) => `${key}=${value}`);
  return [
    h(
      "p",
      { class: "verdict" },
      tag(word, tone),
      ` ${sentence(status.directive)} `,
      heldUp && `No action runs, because ${heldUp}. `,
      receipt && h("span", { class: "quiet" }, ago(receipt.time)),
    ),
    facts([
      status.question && ["Question", folded(status.question)],
      [
        "Policy",
        name(status.policy),
        `${terms.newest_version > 1 ? ` version ${version}` : ""}, ${status.needs} `,
        terms.newest_version > version && tag(`version ${terms.newest_version} is newer`, "warn"),
      ],
      terms.resolvers && ["May rule", people(terms.resolvers, terms.teams)],
      status.round > 1 && ["Round", `${status.round}. Earlier testimony is in the timeline.`],
      ...failed.map((each) => ["Failed", name(each.name), because(each.failure)]),
      labels.length > 0 && ["Labels", names(labels)],
      status.deadline && ["Deadline", utc(status.deadline), passed && ", passed"],
      ...status.findings.map((each) => finding(each, comparison)),
      ruling && ["Ruling", names(ruling.people), because(ruling.reason)],
      ...status.unfinished_rulings.map((each) => unfinished(each, status.rulings_needed)),
      status.claim && ["Stands", json(status.claim)],
      acted.length > 0 && ["Acted on", names(acted), ": see Actions below"],
      status.composite && ["Note", "Decided field by field: no one witness signed it whole."],
      status.imported && [
        "Imported",
        "The importer held the keys, so the agents did not sign this.",
      ],
      status.erased && ["Erased", "The content is gone. The verdict rests on its digests."],
    ]),
  ];
}
