// Draws a QR code (ISO/IEC 18004). The browser does it, since the link must not reach the server.
// One form serves: version 9, error correction L, bytes, and mask 0.

import { h } from "./dom.js";

const SIZE = 53;
const [BLOCK_BYTES, CHECK_BYTES] = [116, 30]; // of each of two blocks
const [FORMAT, VERSION] = [0x77c4, 0x09a99]; // with their own check bits
const ALIGNMENTS = [6, 26, 46];
const [QUIET_ZONE, PIXELS] = [4, 5];

const range = (length) => [...Array(length).keys()];

/** Multiplies in GF(256). */
function times(a, b) {
  const doubled = (a << 1) ^ (a & 0x80 ? 0x11d : 0);
  return b && (b & 1 ? a : 0) ^ times(doubled, b >> 1);
}

/** A block's Reed-Solomon check bytes: its remainder by the generator polynomial. */
function checkBytes(block) {
  let generator = [1];
  for (let root = 1; generator.length <= CHECK_BYTES; root = times(root, 2)) {
    generator = [...generator, 0].map((term, at) => term ^ times(generator[at - 1] ?? 0, root));
  }
  const divide = ([first, ...rest], byte) =>
    [...rest, 0].map((term, at) => term ^ times(generator[at + 1], first ^ byte));
  return block.reduce(divide, Array(CHECK_BYTES).fill(0));
}

function codewords(bytes) {
  // The mode and the end mark take four bits each, so every byte straddles two codewords.
  const said = [0b0100, bytes.length, ...bytes, 0];
  const data = said.slice(1).map((byte, at) => ((said[at] << 4) | (byte >> 4)) & 0xff);
  data.push(...range(2 * BLOCK_BYTES - data.length).map((at) => (at % 2 ? 0x11 : 0xec)));
  const blocks = [data.slice(0, BLOCK_BYTES), data.slice(BLOCK_BYTES)];
  const interleaved = ([first, second]) => first.flatMap((byte, at) => [byte, second[at]]);
  return [...interleaved(blocks), ...interleaved(blocks.map(checkBytes))];
}

/** Rows of modules, with those that every code has filled in. */
function patterns() {
  const timing = (y, x) => (x === 6 || y === 6 ? (x + y) % 2 === 0 : null);
  const rows = range(SIZE).map((y) => range(SIZE).map((x) => timing(y, x)));
  const rings = (middleY, middleX, areDark) => {
    for (const [y, row] of rows.entries()) {
      for (const x of row.keys()) {
        row[x] = areDark[Math.max(Math.abs(y - middleY), Math.abs(x - middleX))] ?? row[x];
      }
    }
  };
  for (const y of ALIGNMENTS) {
    // None lies in the three corners that have a finder.
    for (const x of ALIGNMENTS) if (Math.min(x, y) > 6 || x + y === 32) rings(y, x, [1, 0, 1]);
  }
  for (const [y, x] of [[3, 3], [3, SIZE - 4], [SIZE - 4, 3]]) rings(y, x, [1, 1, 0, 1, 0]);
  for (const at of range(15)) {
    const down = at < 6 ? at : at < 8 ? at + 1 : SIZE - 15 + at;
    const across = at < 8 ? SIZE - 1 - at : at === 8 ? 7 : 14 - at;
    rows[down][8] = rows[8][across] = (FORMAT >> at) & 1;
  }
  for (const at of range(18)) {
    const [far, near] = [SIZE - 11 + (at % 3), Math.floor(at / 3)];
    rows[far][near] = rows[near][far] = (VERSION >> at) & 1;
  }
  rows[SIZE - 8][8] = 1;
  return rows;
}

/** Lays the codewords up and down pairs of columns, from the right. */
function modules(bytes) {
  const rows = patterns();
  const bits = codewords(bytes).flatMap((byte) => range(8).map((at) => (byte >> (7 - at)) & 1));
  const columns = range(SIZE).filter((x) => x !== 6);
  for (let isUp = true; columns.length > 0; isUp = !isUp) {
    const pair = [columns.pop(), columns.pop()];
    for (const y of isUp ? range(SIZE).reverse() : range(SIZE)) {
      for (const x of pair) rows[y][x] ??= bits.shift() ^ ((x + y) % 2 === 0);
    }
  }
  return rows;
}

/** Null for a text of more than 230 bytes. */
export function qrCode(text) {
  const bytes = new TextEncoder().encode(text);
  if (bytes.length > 2 * BLOCK_BYTES - 2) return null;
  const side = String((SIZE + 2 * QUIET_ZONE) * PIXELS);
  const canvas = h("canvas", { width: side, height: side, role: "img", "aria-label": "QR code" });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, side, side);
  pen.fillStyle = "black";
  pen.scale(PIXELS, PIXELS);
  modules(bytes).forEach((row, y) =>
    row.forEach((isDark, x) => isDark && pen.fillRect(x + QUIET_ZONE, y + QUIET_ZONE, 1, 1)),
  );
  return canvas;
}
