// Shared memory: the rooms, a search, the open conflicts, and all that one room ever held.

import { fill, h, redraw } from "./dom.js";
import { page, pagedList } from "./lists.js";
import { refresh } from "./live.js";
import { conflictCard, memoryCard, roomLink } from "./memory.js";
import { counted, number } from "./words.js";

function roomRow(room) {
  const unchecked = room.unchecked > 0 && `, ${number(room.unchecked)} unchecked`;
  const conflicts = counted(room.open_conflicts, "open conflict");
  return h("li", {}, roomLink(room.name), `: ${conflicts}`, unchecked);
}

/** What an agent would recall. The results follow the log. */
function search(room = "") {
  const input = h("input", { id: "recall-query", autocomplete: "off" });
  const results = h("div");
  const place = `recall ${room}`;
  let found = null;
  const start = () => {
    const query = { query: input.value, room };
    const settings = { label: "Recalled", path: "recall", query, filters: null, draw: memoryCard };
    found = input.value.trim() ? pagedList(settings) : null;
    fill(results, found?.element);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(place, input.value);
    start();
    refresh();
  };
  input.value = sessionStorage.getItem(place) ?? "";
  start();
  const form = h(
    "form",
    { class: "lookup", role: "search", onsubmit },
    h("label", { for: input.id }, "Recall by words, or by a memory's id"),
    input,
    h("button", {}, "Recall"),
  );
  return { element: [form, results], read: (head) => found?.read(head) };
}

export function memoryView() {
  const rooms = h("ul", { class: "rooms", "aria-label": "Rooms" });
  const conflicts = pagedList({
    label: "Open conflicts",
    path: "conflicts",
    filters: [["room", "Room"]],
    none: "None is open in the rooms that you may read. The detector misses some, so this is no proof of agreement.",
    draw: conflictCard,
  });
  const draw = (all) => (all.length ? all.map(roomRow) : h("li", {}, "You are in no room."));
  const showOverview = (overview) => redraw(rooms, overview.rooms, draw);
  const folded = h("details", {}, h("summary", {}, "Rooms"), rooms);
  const parts = [search(), folded, h("h2", {}, "Open conflicts"), conflicts];
  return { ...page("Memory", ...parts), showOverview };
}

export function roomView(room) {
  const history = pagedList({
    label: "History",
    path: "room",
    query: { room },
    choices: [
      ["Memories, live or not", { show: "memories" }],
      ["Conflicts, open or closed", { show: "links" }],
    ],
    filters: null,
    draw: (each, person) =>
      each.memories ? conflictCard(each, person) : memoryCard(each, person, { linked: false }),
  });
  return page(room, search(room), h("h2", {}, "History"), history);
}
