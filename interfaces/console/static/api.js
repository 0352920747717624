// The console's server, and the secret that admits this browser to it.

import { HOSTED } from "./mode.js"; // the server makes it
import { touch } from "./passkeys.js";

// Unlike a cookie, storage belongs to one port.
const SECRET = "cowitness-secret";
const KEY = "cowitness-key";
const PATIENCE_MS = 120_000;

/** How long the server last asked open pages to wait before they read again by themselves. */
export let restMs = 0;
let isPolling = false;

/** Marks the requests that `begin` makes at once as ones that a busy server may put off. */
export function polling(begin) {
  isPolling = true;
  try {
    return begin();
  } finally {
    isPolling = false;
  }
}

class Refusal extends Error {
  constructor({ code, detail, message = detail, hint = "" }, status) {
    super(`${message} ${hint}`.trim());
    this.code = code;
    this.status = status;
    // The answer was no, as against there being no answer.
    this.definite = status < 500 && status !== 401 && status !== 429;
  }
}

async function ask(path, options = {}) {
  const secret = localStorage.getItem(SECRET);
  const headers = { ...options.headers, Authorization: `Bearer ${secret}` };
  if (isPolling) headers.Polling = "?1";
  let response, refusal;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(`api/${path}`, { ...options, headers, signal, credentials: "omit" });
    if (!response.ok) refusal = await response.json();
  } catch {
    const hint = HOSTED ? "Check your connection." : "Check that it still runs in its terminal.";
    throw new Refusal({ code: "unreachable", message: "The console does not answer.", hint });
  }
  if (HOSTED && response.status === 401) leave(secret);
  if (response.headers.has("Poll-After")) restMs = 1000 * response.headers.get("Poll-After");
  if (refusal) throw new Refusal(refusal.error ?? refusal, response.status);
  return response;
}

const read = (path, query) => ask(`${path}?${new URLSearchParams(query)}`);
export const get = async (path, query) => (await read(path, query)).json();
export const getBytes = async (path, query) => (await read(path, query)).arrayBuffer();

/** A hosted console answers a write with its draft, which then takes a touch of the passkey. */
export async function post(path, values = {}) {
  const headers = { "Content-Type": "application/json" };
  const send = () => ask(path, { method: "POST", headers, body: JSON.stringify(values) });
  const answer = await (await send()).json();
  if (!(answer.statement && answer.options)) return answer;
  const credential = await touch(answer.options);
  await send(); // a touch can take minutes, and this refuses if what was shown has changed since
  return post("submit", { statement: answer.statement, credential });
}

/** Keeps a new session's secret, and the passkey that began it. */
export function keepSession({ secret, key = "" }) {
  localStorage.setItem(SECRET, secret);
  localStorage.setItem(KEY, key);
}

export const hasSession = () => localStorage.getItem(SECRET) !== null;
export const sessionKey = () => localStorage.getItem(KEY);

/** Loading the page anew leaves nothing of the ledger in it. Another tab's new session is kept. */
function leave(secret) {
  if (secret === localStorage.getItem(SECRET)) localStorage.removeItem(SECRET);
  location.reload();
}

export async function signOut() {
  await post("sign_out");
  localStorage.removeItem(KEY);
  leave(localStorage.getItem(SECRET));
}

/** Trades the link's token for a secret. A used link is harmless in the browser that used it. */
export async function signIn(token) {
  try {
    keepSession(await post("session", { token }));
  } catch (refusal) {
    await get("head").catch(() => Promise.reject(refusal));
  }
}
