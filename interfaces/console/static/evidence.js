// Evidence is shown as text or downloaded. It is never rendered, and a URI is never a link.
// `load` takes a digest and gives that file's bytes.

import { compared, numbered } from "./diff.js";
import { button, fill, h, plain } from "./dom.js";
import { counted, name, names, quiet, tag } from "./words.js";

const MOST_SHOWN_BYTES = 1024 * 1024;

function asText(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return text.includes("\0") ? null : text.replaceAll("\r\n", "\n");
  } catch {
    return null;
  }
}

function block(label, content) {
  return h("pre", { tabindex: "0", role: "group", "aria-label": label }, content);
}

export function evidenceList(load, items) {
  const rows = items.map((item) => evidenceItem(load, item));
  return rows.length > 0 && h("ul", { class: "evidence" }, rows);
}

function evidenceItem(load, item) {
  return h(
    "li",
    {},
    item.step && h("p", {}, item.step),
    item.uri && h("p", {}, h("code", {}, item.uri)),
    !item.file && item.name && h("p", {}, name(item.name)),
    !item.file && item.lines && quiet(`Lines ${item.lines}`),
    item.output && block("Output", compared(item.output)),
    item.file && file(load, item),
    (item.file || item.output) && comparison(item),
  );
}

/** Said of every item, since one without marks would pass for identical. */
function comparison({ same, differs, output, text }) {
  if (!same.length && !differs.length) return h("p", {}, tag("not compared"));
  const unmarked = ![output, text].some((runs) => runs?.length > 1);
  const where = text ? ", though nothing is marked here" : ", and is not compared by line";
  return [
    same.length > 0 && quiet("Identical to that for ", names(same), "."),
    differs.length > 0 &&
      h("p", {}, tag("differs", "warn"), " from that for ", names(differs), unmarked && where, "."),
  ];
}

function file(load, item) {
  const label = item.name ?? "Unnamed file";
  const size = item.size ?? 0;
  const cited = item.text;
  const shown = h("div", {}, cited && block(label, numbered(cited, item.first)));
  const caption = h("span", {}, cited && item.lines ? `, lines ${item.lines}` : "");
  const problem = h("p", { class: "problem", role: "alert" });
  const offer = (text, use) => {
    const onclick = () =>
      load(item.file)
        .then(use)
        .catch((error) => fill(problem, error.message));
    return button(text, onclick, { class: "link", "aria-label": `${text}: ${label}` });
  };
  const show = (bytes) => {
    const text = asText(bytes);
    if (text === null) throw new Error("This file is not text. Download it instead.");
    fill(caption, item.lines && `, whole and unmarked; lines ${item.lines} are cited`);
    fill(shown, block(label, numbered([text]))).firstChild.focus();
  };
  const download = (bytes) => {
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    h("a", { href, download: plain(item.name ?? "evidence") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  if (!cited && item.lines) fill(caption, `, lines ${item.lines} cited`);
  const showable = size <= MOST_SHOWN_BYTES && !item.binary;
  return [
    h("p", {}, h("code", {}, label), caption),
    shown,
    h(
      "p",
      { class: "row quiet" },
      h("span", {}, counted(size, "byte")),
      showable && (!cited || item.lines) && offer(cited ? "Show it whole" : "Show as text", show),
      offer("Download", download),
    ),
    problem,
  ];
}
