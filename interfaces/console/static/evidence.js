// Evidence is shown as text or downloaded. It is never rendered, and a URI is never a link.
// `load` takes a digest and gives that file's bytes.

import { marked } from "./diff.js";
import { fill, h, plain } from "./dom.js";
import { counted, name } from "./words.js";

const SMALL_BYTES = 64 * 1024;
const MOST_FETCHED = 12;
const MOST_SHOWN_BYTES = 1024 * 1024;

function asText(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return text.includes("\0") ? null : text.replaceAll("\r\n", "\n");
  } catch {
    return null;
  }
}

/** The first few small files by digest, so that they can be compared without a click. */
export async function fetchSmallFiles(load, items) {
  const small = items.filter((item) => item.file && (item.size ?? 0) <= SMALL_BYTES);
  const digests = [...new Set(small.map((item) => item.file))].slice(0, MOST_FETCHED);
  // One that fails keeps its buttons, which then say why.
  const read = (digest) => load(digest).then(asText, () => undefined);
  return new Map(await Promise.all(digests.map(async (digest) => [digest, await read(digest)])));
}

function excerpt(item, texts) {
  const text = texts.get(item.file);
  if (!text || !item.lines) return text;
  const [first, last = first] = item.lines.split("-").map(Number);
  return text
    .split("\n")
    .slice(Math.max(first - 1, 0), last)
    .join("\n");
}

function block(label, content) {
  return h("pre", { tabindex: "0", role: "group", "aria-label": label }, content);
}

/** `others` are the items behind the other claims. Those from a like source are compared. */
export function evidenceItem(load, item, others, texts) {
  const alike = others.filter((other) =>
    ["name", "step", "uri"].some((key) => item[key] && item[key] === other[key]),
  );
  const outputs = alike.map((other) => other.output).filter(Boolean);
  return h(
    "li",
    {},
    item.step && h("p", { class: "step" }, item.step),
    item.uri && h("p", {}, h("code", {}, item.uri)),
    !item.file && item.name && h("p", {}, name(item.name)),
    !item.file && item.lines && h("p", { class: "quiet" }, `Lines ${item.lines}`),
    item.output && block("Output", marked(item.output, outputs)),
    item.file && file(load, item, alike, texts),
  );
}

function file(load, item, alike, texts) {
  const label = item.name ?? "Unnamed file";
  const size = item.size ?? 0;
  const cited = excerpt(item, texts);
  const rivals = alike.map((other) => excerpt(other, texts)).filter(Boolean);
  const shown = h("div", {}, cited && block(label, marked(cited, rivals)));
  const caption = h("span", {}, cited && item.lines ? `, lines ${item.lines}` : "");
  const problem = h("p", { class: "problem", role: "alert" });
  const button = (text, use) => {
    const onclick = () =>
      load(item.file)
        .then(use)
        .catch((error) => fill(problem, error.message));
    const attributes = { type: "button", class: "link", "aria-label": `${text}: ${label}` };
    return h("button", { ...attributes, onclick }, text);
  };
  const show = (bytes) => {
    const text = asText(bytes);
    if (text === null) throw new Error("This file is not text. Download it instead.");
    fill(caption, item.lines && `, whole; lines ${item.lines} are cited`);
    fill(shown, block(label, text)).firstChild.focus();
  };
  const download = (bytes) => {
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    h("a", { href, download: plain(item.name ?? "evidence") }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  if (!cited && item.lines) fill(caption, `, lines ${item.lines} cited`);
  const showable = size <= MOST_SHOWN_BYTES && texts.get(item.file) !== null;
  return [
    h("p", {}, h("code", {}, label), caption),
    shown,
    h(
      "p",
      { class: "row quiet" },
      h("span", {}, counted(size, "byte")),
      showable && (!cited || item.lines) && button(cited ? "Show it whole" : "Show as text", show),
      button("Download", download),
    ),
    problem,
  ];
}
