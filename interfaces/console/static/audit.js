// What the last audit showed, when, and what it did not.

import { post } from "./api.js";
import { button, fill, h, redraw } from "./dom.js";
import { page } from "./lists.js";
import { refresh } from "./live.js";
import { ago, bullets, counted, facts, name, notice, number, utc } from "./words.js";

const entries = (count) => counted(count, "entry", "entries");

/** Green only while the audit covers the whole log, and its headline has no "but". */
export function auditBadge({ audit: { running, last }, size }) {
  if (last?.failure || last?.report.size > size) return ["failed", "bad"];
  if (last?.report.successors.length) return ["entries lost", "bad", last.headline];
  if (running) return ["running", ""];
  if (!last) return ["not run", ""];
  const [word, tone] = last.caveats.length ? ["passed, but…", "warn"] : ["passed", "good"];
  if (last.report.size === size) return [word, tone, last.headline];
  return ["behind", tone === "warn" ? tone : "", last.headline];
}

function details(report) {
  const lists = { Checked: report.checked, "Not checked": report.not_checked, Notes: report.notes };
  return Object.entries(lists).map(
    ([title, lines]) => lines.length > 0 && [h("h2", {}, title), bullets(lines)],
  );
}

function result(last) {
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
  if (!report || report.size === size) return null;
  return size > report.size
    ? notice("warn", `Not audited: the ${entries(size - report.size)} since.`)
    : notice("bad", `The log now has only ${entries(size)}. Audit it again.`);
}

function status({ running, trouble }) {
  if (trouble) return h("span", { class: "problem" }, `The audit could not be made. ${trouble}`);
  if (!running) return null;
  return running.total
    ? `Auditing: ${number(running.done)} of ${entries(running.total)}…`
    : "Auditing…";
}

export function auditView() {
  const outcome = h("div", { role: "status" });
  const [behind, control, progress, detail] = [h("div"), h("p"), h("p"), h("div")];
  const onclick = () => post("audit").then(refresh, (error) => fill(progress, error.message));
  const showHead = ({ audit, size, person }) => {
    const report = audit.last?.report;
    redraw(outcome, audit.last, result);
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
