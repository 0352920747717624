// Reading the ledger again when it has changed, and saying so when that fails.

import { polling, restMs } from "./api.js";
import { redraw } from "./dom.js";
import { HOSTED } from "./mode.js";
import { utc } from "./words.js";

const POLL_MS = 1000;
export const NOT_VERIFIED = 502;
export const SLOW_MS = 6000;
// A deadline passes without a write, so even a quiet log is read again this often.
const REREAD_MS = 10_000;
// A hosted console has many pages open. One in sight still learns soon that its session has ended.
const [LONGEST_POLL_MS, HIDDEN_REST_MS] = [5000, 30_000];

// Unless it is asked to read `now`, a watch rests this many times as long as its last read took.
const REST = 4;

const watches = [];

/** Runs `read` one at a time, so that an older answer never overwrites a newer one. */
export class Watch {
  error = null;
  readAt = null;
  #read;
  #always;
  #triedAt = 0;
  #tookMs = 0;
  #wanted = false;
  #wake = null;

  /** With `always` it reads at every poll, and otherwise when it is asked to. */
  constructor(read, { always = false } = {}) {
    [this.#read, this.#always] = [read, always];
    watches.push(this);
    this.#loop();
  }

  /** At the next poll. */
  soon() {
    this.#wanted = true;
  }

  now() {
    this.soon();
    this.#wake?.(true);
  }

  /** For what the person did not ask for: now, or else when its rest is over. */
  unlessResting() {
    this.soon();
    this.#wake?.(false);
  }

  #isResting() {
    const asked = this.#always ? Math.min(restMs, LONGEST_POLL_MS) : restMs;
    const own = Math.min(REST * this.#tookMs, REREAD_MS);
    const least = HOSTED && document.hidden ? HIDDEN_REST_MS : 0;
    return Date.now() - this.#triedAt < Math.max(asked, least, own);
  }

  async #loop() {
    for (;;) {
      const isAsked = await new Promise((resume) => setTimeout((this.#wake = resume), POLL_MS));
      const old = this.readAt && (this.#always || Date.now() - this.readAt > REREAD_MS);
      const isDue = this.#wanted || this.error || old;
      if (isAsked || (isDue && !this.#isResting())) await this.#attempt(isAsked);
    }
  }

  async #attempt(isAsked) {
    let again = true;
    this.#wake = (asks) => asks && (again = isAsked = true);
    while (again) {
      again = this.#wanted = false;
      const began = Date.now();
      const slow = setTimeout(() => {
        this.error ??= new Error("The console, or the ledger behind it, is slow to answer.");
        drawTrouble();
      }, SLOW_MS);
      try {
        await (isAsked || this.#always ? this.#read() : polling(this.#read));
        [this.error, this.readAt] = [null, new Date()];
      } catch (error) {
        if (error.code === "resting") this.soon();
        else this.error = error;
      }
      [this.#triedAt, this.#tookMs] = [Date.now(), Date.now() - began];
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
