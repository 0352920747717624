// Signing in, moving between views, and keeping them up to date.

import { actionsView } from "./actions.js";
import { activityView } from "./activity.js";
import { get, hasSession, signIn } from "./api.js";
import { requestsView } from "./approvals.js";
import { auditBadge, auditView } from "./audit.js";
import { announce, fill, forgetGoodNews, h, plain, redraw } from "./dom.js";
import { invitationPage, signInPage } from "./entrance.js";
import { eventView } from "./event.js";
import { homeView } from "./home.js";
import { inboxView, markCurrent, readInbox } from "./inbox.js";
import { keysView } from "./keys.js";
import { Watch } from "./live.js";
import { HOSTED } from "./mode.js";
import { requestView } from "./request.js";
import { memoryView, roomView } from "./rooms.js";
import { catchUp } from "./steady.js";
import { witnessesView } from "./witnesses.js";
import { name, names, number, refreshTimes } from "./words.js";

// A view has a `title` and an `element`, and any of: `showHead(head)`, `showOverview(overview)`,
// and `read(head)` for what it fetches itself.
const VIEWS = new Map([
  ["", homeView],
  ["requests", (id, query) => (id ? requestView(id, query) : requestsView())],
  ["disputes", inboxView],
  ["event", eventView],
  ["actions", actionsView],
  ["memory", memoryView],
  ["room", roomView],
  ["witnesses", witnessesView],
  ["activity", activityView],
  ["audit", auditView],
  ...(HOSTED ? [["keys", keysView]] : []),
]);
const SECTIONS = { event: "disputes", room: "memory" };
const GREETING_MS = 3000;

const byId = (id) => document.getElementById(id);
let view = null;
let head = null;
let overview = null;

// The lists have a watch of their own: a long inbox must not hold up the event on screen.
const listWatch = new Watch(async () => {
  const [before, reader] = [overview, view];
  overview = await get("overview");
  if (before && mine(overview).count > mine(before).count) announce("More waits for you.");
  drawOverview();
  reader.showOverview?.(overview);
  if (!byId("inbox").hidden) await readInbox();
});
const viewWatch = new Watch(() => view.read?.(head));
const headWatch = new Watch(readHead, { always: true });

function route() {
  const [, path, query] = location.hash.match(/([^?]*)(.*)/);
  const [, place, ...rest] = path.split("/");
  const id = new URLSearchParams(`id=${rest.join("/").replace(/[+&]/g, encodeURIComponent)}`);
  const kind = VIEWS.has(place) ? place : "";
  const section = SECTIONS[kind] ?? kind;
  const first = view === null;
  view = VIEWS.get(kind)(id.get("id").trim(), new URLSearchParams(query));
  document.body.dataset.view = kind;
  byId("sections").hidden = false;
  byId("sections").hidePopover();
  if (head && (view.showOverview || section === "disputes")) listWatch.now();
  byId("inbox").hidden = section !== "disputes";
  for (const link of byId("sections").children) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  forgetGoodNews();
  fill(byId("view"), view.element);
  catchUp();
  markCurrent();
  if (!first) view.element.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, 0);
  if (head) drawHead();
  if (overview) drawOverview();
  (head ? viewWatch : headWatch).now();
}

function count(id, value, tone, title = "") {
  byId(id).title = title;
  byId(id).className = `count ${tone}`;
  redraw(byId(id), value, String);
}

function drawHead() {
  const { person, origin } = head;
  count("audit-count", ...auditBadge(head));
  document.body.classList.toggle("read-only", head.read_only);
  redraw(byId("identity"), [person.name, person.teams, origin], () => [
    h("b", {}, name(person.name)),
    person.teams.length > 0 && [" (", names(person.teams), ")"],
    " on ",
    name(origin),
  ]);
  view.showHead?.(head);
}

function mine(overview) {
  const kinds = Object.values(overview.mine);
  const count = kinds.reduce((sum, { items }) => sum + items.length, 0);
  return { count, more: kinds.some((each) => each.more) };
}

function drawOverview() {
  const spelled = ({ count, more }) => `${number(count)}${more ? "+" : ""}`;
  const [{ requests, disputes, actions, conflicts: memory }, home] = [overview, mine(overview)];
  for (const [id, waiting] of Object.entries({ home, requests, disputes, actions, memory })) {
    count(`${id}-count`, spelled(waiting), id === "home" && waiting.count ? "warn" : "");
  }
  document.title = plain(`${home.count ? `(${spelled(home)}) ` : ""}${view.title} · cowitness`);
}

async function readHead() {
  const before = head;
  head = await get("head");
  drawHead();
  refreshTimes();
  if (!before) refresh();
  if (before && before.size !== head.size) {
    viewWatch.unlessResting();
    listWatch.soon();
  }
}

function refresh() {
  if (!view) return;
  for (const watch of head ? [headWatch, viewWatch, listWatch] : [headWatch]) watch.now();
}

function lockOut(page) {
  byId("sections").hidden = byId("inbox").hidden = true;
  document.body.dataset.view = "locked";
  fill(byId("view"), page);
}

/** The address stays as it is through signing in, so a notice's link ends at its request. */
async function arriveHosted() {
  const [, secret] = location.hash.match(/^#\/invitation\/?(.*)/) ?? [];
  if (secret === undefined) return hasSession() ? route() : lockOut(signInPage(route));
  if (view) return location.reload(); // to be rid of whoever is signed in
  history.replaceState(null, "", location.pathname);
  lockOut(await invitationPage(secret, route));
}

async function arrive() {
  if (HOSTED) return arriveHosted();
  const [, token] = location.hash.match(/^#token=(.*)/) ?? [];
  try {
    if (token) history.replaceState(null, "", "/");
    // A console that hangs must not leave the page blank: the watches say that it is not live.
    const pause = new Promise((resume) => setTimeout(resume, GREETING_MS));
    await Promise.race([token ? signIn(token) : view || get("head"), pause]);
  } catch (error) {
    const locked = [h("h1", {}, "Locked"), h("p", {}, error.message)];
    if (error.status === 401) return lockOut(h("article", { class: "idle" }, locked));
  }
  route();
  if (token) refresh();
}

byId("keys-link").hidden = !HOSTED;
addEventListener("hashchange", arrive);
addEventListener("refresh", refresh);
addEventListener("trouble", () => head && drawHead());
document.addEventListener("visibilitychange", refresh);
byId("skip").addEventListener("click", () => byId("view").focus());
arrive();
