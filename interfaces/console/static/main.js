// Signing in, moving between views, and keeping them up to date.

import { actionsView } from "./actions.js";
import { get, signIn } from "./api.js";
import { auditBadge, auditView } from "./audit.js";
import { announce, fill, h, plain, redraw } from "./dom.js";
import { eventView } from "./event.js";
import { drawInbox, inboxView, markCurrent } from "./inbox.js";
import { Watch } from "./live.js";
import { memoryView } from "./memory.js";
import { name, number, refreshTimes } from "./words.js";

// A view has a `title` and an `element`, and any of: `showHead(head)`, `showLists(overview)`,
// and `read(head)` for what it fetches itself.
const VIEWS = new Map([
  ["disputes", inboxView],
  ["event", eventView],
  ["actions", actionsView],
  ["memory", memoryView],
  ["audit", auditView],
]);

const byId = (id) => document.getElementById(id);
let view = null;
let head = null;
let overview = null;

// The lists have a watch of their own: a long inbox must not hold up the event on screen.
const listWatch = new Watch(async () => {
  overview = await get("overview");
  drawLists();
});
const viewWatch = new Watch(() => view.read?.(head));
const headWatch = new Watch(readHead, { always: true });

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
  if (head) drawHead();
  if (overview) drawLists();
  (head ? viewWatch : headWatch).now();
}

function count(id, value, tone) {
  byId(id).className = `count ${tone}`;
  redraw(byId(id), value, String);
}

function drawHead() {
  const { person, origin } = head;
  count("audit-count", ...auditBadge(head));
  redraw(byId("identity"), [person.name, origin], () => [
    h("b", {}, name(person.name)),
    " on ",
    name(origin),
  ]);
  view.showHead?.(head);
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
  view.showLists?.({ ...overview, person: head.person });
}

async function readHead() {
  const before = head;
  head = await get("head");
  drawHead();
  refreshTimes();
  if (!before) refresh();
  if (before && before.size !== head.size) {
    viewWatch.now();
    listWatch.soon();
  }
}

function refresh() {
  if (!view) return;
  for (const watch of head ? [headWatch, viewWatch, listWatch] : [headWatch]) watch.now();
}

function lockOut(error) {
  byId("sections").hidden = byId("inbox").hidden = true;
  document.body.dataset.view = "locked";
  fill(
    byId("view"),
    h("article", { class: "idle" }, h("h1", {}, "Locked"), h("p", {}, error.message)),
  );
}

async function arrive() {
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  try {
    if (token) history.replaceState(null, "", "/");
    await (token ? signIn(token) : view || get("head"));
  } catch (error) {
    if (error.status === 401) return lockOut(error);
  }
  route();
  if (token) refresh();
}

addEventListener("hashchange", arrive);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
byId("skip").addEventListener("click", () => byId("view").focus());
arrive();
