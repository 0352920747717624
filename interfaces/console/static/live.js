// Reading the ledger again when it has changed, and saying so when that fails.

import { redraw } from "./dom.js";
import { utc } from "./words.js";

const POLL_MS = 1000;
export const NOT_VERIFIED = 502;
export const SLOW_MS = 6000;
// A deadline passes without a write, so even a quiet log is read again this often.
const REREAD_MS = 10_000;

// Unless it is asked to read `now`, a watch rests this many times as long as its last read took.
const REST = 4;

const watches = [];

/** Runs `read` one at a time, so that an older answer never overwrites a newer one. */
export class Watch {
  error = null;
  readAt = null;
  #read;
  #wanted = false;
  #wake = null;
  #restsUntil = 0;

  /** With `always` it reads at every poll, and otherwise when it is asked to. */
  constructor(read, { always = false } = {}) {
    this.#read = read;
    watches.push(this);
    this.#loop(always);
  }

  /** At the next poll. */
  soon() {
    this.#wanted = true;
  }

  now() {
    this.soon();
    this.#restsUntil = 0;
    this.#wake?.();
  }

  async #loop(always) {
    for (;;) {
      await new Promise((resume) => setTimeout((this.#wake = resume), POLL_MS));
      const old = this.readAt && (always || Date.now() - this.readAt > REREAD_MS);
      const isDue = (this.#wanted || this.error || old) && Date.now() >= this.#restsUntil;
      if (!isDue) continue;
      const began = Date.now();
      await this.#attempt();
      this.#restsUntil = Date.now() + Math.min(REST * (Date.now() - began), REREAD_MS);
    }
  }

  async #attempt() {
    let again = true;
    this.#wake = () => (again = true);
    while (again) {
      again = this.#wanted = false;
      const slow = setTimeout(() => {
        this.error ??= new Error("The console, or the ledger behind it, is slow to answer.");
        drawTrouble();
      }, SLOW_MS);
      try {
        await this.#read();
        [this.error, this.readAt] = [null, new Date()];
      } catch (error) {
        this.error = error;
      }
      clearTimeout(slow);
      drawTrouble();
    }
  }
}

export const refresh = () => dispatchEvent(new Event("refresh"));

/** Why the page is not live, if it is not. An answer that did not verify comes first. */
export function trouble() {
  const errors = watches.map((watch) => watch.error).filter(Boolean);
  return errors.find((error) => error.status === NOT_VERIFIED) ?? errors[0];
}

function drawTrouble() {
  dispatchEvent(new Event("trouble"));
  const { error, readAt } = watches.find((watch) => watch.error) ?? {};
  const asOf = readAt ? ` Last read at ${utc(readAt.toISOString())}.` : "";
  const text = error ? `Not live. ${error.message}${asOf}` : "";
  redraw(document.getElementById("trouble"), text, String);
}
