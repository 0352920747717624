// The cards for a memory and for a conflict between two.

import { getBytes, post } from "./api.js";
import { marked } from "./diff.js";
import { h } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { cardForm, option } from "./forms.js";
import { phrase } from "./phrases.js";
import { name, names, quiet, tag, when } from "./words.js";

const LABELS = ["Memory A", "Memory B"];
const TONES = { contested: "warn", "revoked key": "bad" };

export const roomLink = (room) => h("a", { href: `#/room/${encodeURIComponent(room)}` }, room);

const ended = ({ state, ending }) => ending && h("p", {}, tag(state), " ", phrase(ending));

function described(memory) {
  const load = (digest) => getBytes("memory_evidence", { memory: memory.id, digest });
  const about = [memory.title, memory.key].filter(Boolean);
  return [
    about.length > 0 && h("p", {}, h("b", {}, names(about))),
    h(
      "p",
      { class: "text", dir: "auto" },
      memory.text ? marked(memory.text) : h("i", {}, "Erased."),
    ),
    quiet(
      [name(memory.author), memory.org && [" of ", name(memory.org)]],
      [", ", when(memory.time), " · ", h("code", {}, memory.id)],
      memory.tags.map((each) => tag(name(each))),
      memory.flags.map((flag) => tag(flag, TONES[flag])),
    ),
    memory.replaces && quiet("It replaces ", h("code", {}, memory.replaces), "."),
    evidenceList(load, memory.evidence),
  ];
}

function deprecatingForm({ id }, person) {
  return cardForm({
    key: id,
    summary: "Deprecate…",
    label: `Deprecation of ${id}`,
    person,
    options: h("p", {}, "Agents will no longer recall it. This cannot be undone."),
    sign: (_, reason) => post("deprecate", { memory: id, reason }),
  });
}

export function memoryCard(memory, person, { linked = true } = {}) {
  return h(
    "li",
    {},
    linked && quiet("In ", roomLink(memory.room)),
    described(memory),
    ended(memory),
    !memory.barred && deprecatingForm(memory, person),
  );
}

function settlingForm({ id, memories }, person) {
  const keep = (memory, at) =>
    option(memory.id, `${LABELS[at]} stands`, `: agents no longer read ${LABELS[1 - at]}`);
  const sign = (choice, reason) =>
    choice === "dismiss"
      ? post("dismiss", { conflict: id, reason })
      : post("keep", { conflict: id, reason, memory: choice });
  const options = [
    memories.map(keep),
    option("dismiss", "Dismiss", ": they agree, and are never paired again"),
  ];
  const label = `Settlement of ${id}`;
  return cardForm({ key: id, summary: "Settle…", label, person, options, sign });
}

export function conflictCard(conflict, person) {
  const { room, finding, memories, closed, barred } = conflict;
  const fate = ({ id, state }) => {
    if (state !== "live") return tag(state, "bad");
    return closed?.stands === id && tag("stands", "good");
  };
  const side = (memory, at) =>
    h("div", { class: "claim" }, h("h4", {}, LABELS[at], fate(memory)), described(memory));
  return h(
    "li",
    {},
    h("h3", {}, "In ", roomLink(room)),
    h("p", {}, phrase(finding)),
    h("div", { class: "claims" }, memories.map(side)),
    ended(conflict),
    !closed &&
      (barred ? quiet(`You cannot settle this. ${barred}`) : settlingForm(conflict, person)),
  );
}
