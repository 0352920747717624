// The rooms with their counts, and a search that shows what an agent would recall.

import { get } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { ago, counted, name, number, tag } from "./words.js";

function roomRow(room) {
  const conflicts = counted(room.open_conflicts, "open conflict");
  const unchecked = room.unchecked > 0 && `, ${number(room.unchecked)} unchecked`;
  return h("li", {}, h("b", {}, name(room.name)), `: ${conflicts}`, unchecked);
}

function memoryRow(memory) {
  const marks = [
    memory.conflicts.length > 0 && tag("contested", "warn"),
    memory.private ? tag("private") : !memory.checked && tag("unchecked"),
    memory.compromised && tag("key revoked", "bad"),
  ];
  const source = [name(memory.author), " in ", name(memory.room), ", ", ago(memory.time), " "];
  const about = [memory.title, memory.key].filter(Boolean).map((each) => [name(each), " · "]);
  return h(
    "li",
    {},
    h("p", { class: "quiet" }, about, source, marks),
    h("p", { class: "text", dir: "auto" }, memory.text),
  );
}

function search() {
  const query = h("input", { id: "recall-query", autocomplete: "off" });
  const found = h("ul", { class: "cards recalled", "aria-label": "Recalled" });
  const note = h("p", { class: "quiet", role: "status" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      const { memories, warning } = await get("recall", { query: query.value });
      fill(found, memories.map(memoryRow));
      fill(note, `${counted(memories.length, "memory", "memories")}, as of now. `, warning);
    } catch (error) {
      fill(found);
      fill(note, error.message);
    }
  };
  const label = h("label", { for: "recall-query" }, "Recall by words, or leave empty for the newest");
  const form = h("form", { class: "lookup", role: "search", onsubmit });
  return [fill(form, label, query, h("button", {}, "Recall")), note, found];
}

export function roomsSection() {
  const list = h("ul", { class: "bullets", "aria-label": "Rooms" });
  const draw = (rooms) => (rooms.length ? rooms.map(roomRow) : h("li", {}, "You are in none."));
  return {
    element: h("section", { class: "spaced" }, h("h2", {}, "Rooms"), list, search()),
    show: (rooms) => redraw(list, rooms, draw),
  };
}
