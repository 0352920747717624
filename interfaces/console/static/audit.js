// What the last audit showed, when, and what it did not.

import { post } from "./api.js";
import { button, fill, h, redraw } from "./dom.js";
import { page } from "./lists.js";
import { NOT_VERIFIED, refresh, trouble } from "./live.js";
import {
  ago,
  bullets,
  counted,
  eventLink,
  facts,
  name,
  notice,
  number,
  quiet,
  utc,
} from "./words.js";

const entries = (count) => counted(count, "entry", "entries");

/** Why the last audit's result no longer tells how the ledger is, in a word and in a sentence. */
function doubt({ audit, size, checkpoint }) {
  const [error, report] = [trouble(), audit.last?.report];
  if (error?.status === NOT_VERIFIED)
    return ["failed", `The ledger fails a check. ${error.message}`];
  if (report && report.size >= size && report.checkpoint !== checkpoint) {
    return ["failed", `The log, of ${entries(size)}, is no longer the one that was audited.`];
  }
  if (audit.trouble) return ["unfinished", `The audit could not be made. ${audit.trouble}`];
  return error && report && ["unknown", `The ledger cannot be read now. ${error.message}`];
}

/** Green only while the audit covers the whole log as it is now, and its headline has no "but". */
export function auditBadge(head) {
  const { audit, size } = head;
  const { running, last } = audit;
  if (last?.failure) return ["failed", "bad"];
  const [state, why] = doubt(head) ?? [];
  if (state) return [state, state === "unknown" ? "warn" : "bad", why];
  if (last?.report.successors.length) return ["entries lost", "bad", last.headline];
  if (running) return ["running", ""];
  if (!last) return ["not run", ""];
  const [word, tone] = last.caveats.length ? ["passed, but…", "warn"] : ["passed", "good"];
  if (last.report.size === size) return [word, tone, last.headline];
  return ["behind", tone === "warn" ? tone : "", last.headline];
}

function details(report) {
  const exception = ({ code, event, by, detail, entries: shown, time }) => [
    [h("b", {}, code), " on ", eventLink(event), ": ", detail],
    quiet("Ask ", name(by), `. Entries ${shown.join(", ")}, `, ago(time), "."),
  ];
  const unlisted = report.exception_count - report.exceptions.length;
  const more =
    unlisted > 0 ? [`And ${number(unlisted)} more, which an auditor's report lists.`] : [];
  const lists = {
    Exceptions: [...report.exceptions.map(exception), ...more],
    Checked: report.checked,
    "Not checked": report.not_checked,
    Notes: report.notes,
  };
  return Object.entries(lists).map(
    ([title, lines]) => lines.length > 0 && [h("h2", {}, title), bullets(lines)],
  );
}

function result([last, doubted]) {
  if (doubted && !last?.failure) {
    const earlier = last && quiet("The audit of ", utc(last.time), " no longer vouches for it.");
    return [notice("bad", doubted), earlier];
  }
  if (!last) return h("p", {}, "No audit has been run from this console.");
  const { time, report, failure } = last;
  const when = [ago(time), ` (${utc(time)})`];
  if (failure) {
    return [
      notice("bad", h("b", {}, "The audit failed. "), "Do not rely on this ledger."),
      facts([
        ["Fault", failure.message],
        failure.hint && ["Next", failure.hint],
        ["Code", h("code", {}, failure.code)],
        ["Run", when],
      ]),
    ];
  }
  const covered = ` That covers the first ${entries(report.size)}.`;
  return [
    notice(last.caveats.length ? "warn" : "good", h("b", {}, last.headline), covered),
    facts([
      ["Run", when],
      ["Ledger's key", h("code", {}, report.key)],
    ]),
  ];
}

function since(report, size) {
  const later = size - report?.size;
  return later > 0 && notice("warn", `Not audited: the ${entries(later)} since.`);
}

function status({ running }) {
  if (!running) return null;
  return running.total
    ? `Auditing: ${number(running.done)} of ${entries(running.total)}…`
    : "Auditing…";
}

export function auditView() {
  const outcome = h("div", { role: "status" });
  const [behind, control, progress, detail] = [h("div"), h("p"), h("p"), h("div")];
  const onclick = () => post("audit").then(refresh, (error) => fill(progress, error.message));
  const showHead = (head) => {
    const { audit, size, person } = head;
    const doubted = doubt(head)?.[1];
    const report = doubted ? undefined : audit.last?.report;
    redraw(outcome, [audit.last, doubted], result);
    redraw(behind, [report?.size, size], () => since(report, size));
    redraw(control, person, () =>
      person.roles.includes("auditor")
        ? button("Audit the whole log now", onclick, { class: "primary" })
        : [
            "An audit reads the whole log, which takes the auditor role. ",
            name(person.name),
            " does not hold it, so this console cannot vouch for the ledger. Ask an auditor to run ",
            h("code", {}, "cowitness verify"),
            ".",
          ],
    );
    redraw(progress, audit, status);
    redraw(detail, report, () => report && details(report));
  };
  return { ...page("Audit", outcome, behind, control, progress, detail), showHead };
}
