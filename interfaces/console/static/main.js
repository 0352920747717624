// Signing in, moving between views, and keeping them up to date.

import { actionsView } from "./actions.js";
import { get, signIn } from "./api.js";
import { auditBadge, auditView } from "./audit.js";
import { announce, fill, h, plain, redraw } from "./dom.js";
import { eventView } from "./event.js";
import { drawInbox, inboxView, markCurrent } from "./inbox.js";
import { memoryView } from "./memory.js";
import { name, number, refreshTimes, utc } from "./words.js";

const POLL_MS = 1000;
// A deadline passes without a write, so even a quiet log is read again this often.
const REREAD_MS = 10_000;
const VIEWS = new Map([
  ["disputes", inboxView],
  ["event", eventView],
  ["actions", actionsView],
  ["memory", memoryView],
  ["audit", auditView],
]);

const byId = (id) => document.getElementById(id);
let view = null;
let overview = null;
let readAt = 0;
let contact = null;
let wake = () => {};
let wanted = false;

function route() {
  const [, place, id = ""] = location.hash.split("/");
  const kind = VIEWS.has(place) ? place : "disputes";
  const section = kind === "event" ? "disputes" : kind;
  const first = view === null;
  view = VIEWS.get(kind)(new URLSearchParams(`id=${id.replaceAll("+", "%2B")}`).get("id"));
  document.body.dataset.view = kind;
  byId("sections").hidden = false;
  byId("inbox").hidden = section !== "disputes";
  for (const link of byId("sections").children) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  markCurrent();
  announce("");
  fill(byId("view"), view.element);
  if (!first) view.element.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, 0);
  refresh();
}

function count(id, value, tone) {
  byId(id).className = `count ${tone}`;
  redraw(byId(id), value, String);
}

function drawHead(head) {
  const { person, origin } = head;
  count("audit-count", ...auditBadge(head));
  redraw(byId("identity"), [person.name, origin], () => [
    h("b", {}, name(person.name)),
    " on ",
    name(origin),
  ]);
}

function drawLists() {
  const { disputes, in_doubt: inDoubt, superseded, conflicts } = overview;
  const both = inDoubt.items.filter((action) => action.superseded).length;
  const actions = inDoubt.count + superseded.count - both;
  count("disputes-count", number(disputes.count), disputes.count ? "bad" : "");
  count("actions-count", number(actions), inDoubt.count ? "warn" : "");
  count("memory-count", number(conflicts.count), conflicts.count ? "warn" : "");
  const waiting = disputes.count ? `(${disputes.count}) ` : "";
  document.title = plain(`${waiting}${view.title} · cowitness`);
  drawInbox(overview);
}

async function update(asked) {
  const head = await get("head");
  drawHead(head);
  view.updateHead?.(head); // the audit must work on a ledger too damaged to be listed
  const stale = head.size !== overview?.size || Date.now() - readAt > REREAD_MS;
  if (!stale && !asked) return;
  overview = { ...(stale ? await get("overview") : overview), ...head };
  drawLists();
  await view.update?.(overview);
  if (stale) readAt = Date.now();
}

function drawTrouble(error) {
  const asOf = contact ? ` What you see is as of ${utc(contact.toISOString())}.` : "";
  redraw(byId("trouble"), error ? `Not live. ${error.message}${asOf}` : "", String);
}

/** One update at a time, so that an older answer never overwrites a newer one. */
async function keepUpToDate() {
  for (;;) {
    const asked = wanted;
    wanted = false;
    try {
      await update(asked);
      contact = new Date();
      drawTrouble(null);
    } catch (error) {
      readAt = 0;
      drawTrouble(error);
    }
    refreshTimes();
    if (!wanted) await new Promise((resume) => setTimeout((wake = resume), POLL_MS));
  }
}

function refresh() {
  wanted = true;
  wake();
}

function lockOut(error) {
  byId("sections").hidden = byId("inbox").hidden = true;
  document.body.dataset.view = "locked";
  drawTrouble(null);
  fill(byId("view"), h("article", { class: "idle" }, h("h1", {}, "Locked"), h("p", {}, error.message)));
}

async function arrive() {
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  try {
    if (token) history.replaceState(null, "", "/");
    await (token ? signIn(token) : view || get("head"));
  } catch (error) {
    if (error.status === 401) return lockOut(error);
  }
  const first = view === null;
  route();
  if (first) keepUpToDate();
}

addEventListener("hashchange", arrive);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
byId("skip").addEventListener("click", () => byId("view").focus());
arrive();
