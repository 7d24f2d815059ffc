// @ts-check
// The token, and calls to the API. The token goes in a header and never in a cookie, so another site's requests lack it.

const tokenKey = "berth.token";
const patienceMs = 15_000;

/** How far the dispatcher's clock is ahead of the browser's. */
let skewMs = 0;

/** A call that failed. Its status is 0 if nothing answered. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** Returns the token, or "" if there is none. */
export function token() {
  return sessionStorage.getItem(tokenKey) ?? localStorage.getItem(tokenKey) ?? "";
}

/** @param {string} secret @param {boolean} lasting whether it outlives the tab */
export function keepToken(secret, lasting) {
  (lasting ? localStorage : sessionStorage).setItem(tokenKey, secret);
}

/** Forgets the token, wherever it is kept. */
export function dropToken() {
  sessionStorage.removeItem(tokenKey);
  localStorage.removeItem(tokenKey);
}

/** Returns the dispatcher's time, in milliseconds. */
export function now() {
  return Date.now() + skewMs;
}

/** Says whether a caller is an admin or has one of some roles. @param {Api.Caller} caller @param {string[]} roles */
export function may(caller, ...roles) {
  return caller.role === "admin" || roles.includes(caller.role);
}

/**
 * Makes a call, and throws a Problem unless it succeeds. Empty parameters are left out.
 * @param {string} path under /api/v1/
 * @param {Record<string, string | number>} query
 * @param {RequestInit} init
 */
export async function send(path, query, init) {
  const url = new URL(`api/v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) if (value !== "") url.searchParams.set(name, String(value));
  const headers = new Headers(init.headers);
  // A header cannot carry other characters, and the dispatcher then says that it does not know the token.
  if (token()) headers.set("Authorization", `Bearer ${token().replace(/[^ -~]/g, "?")}`);
  const response = await fetch(url, { ...init, headers, cache: "no-store" }).catch(() => {
    throw new Problem(0, "The dispatcher does not answer.");
  });
  const ahead = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skewMs = Math.abs(ahead) > 5000 ? ahead : 0; // the header is too coarse to correct less
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The reply had the status ${response.status}.`);
}

/** @param {string} path @param {Record<string, string | number>} query @returns {Promise<any>} */
export async function get(path, query = {}) {
  return (await send(path, query, { signal: AbortSignal.timeout(patienceMs) })).json();
}

/** @param {string} path @param {object} [body] */
export function post(path, body) {
  return send(path, {}, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
}

/**
 * Returns a function that loads anew only when its key has changed or its last answer has grown old.
 * @returns {(key: string, maxAgeMs: number, load: () => Promise<any>) => Promise<any>}
 */
export function cache() {
  let last = { key: "", at: -Infinity, answer: undefined };
  return async (key, maxAgeMs, load) => {
    const at = Date.now();
    if (key !== last.key || at - last.at >= maxAgeMs) last = { key, at, answer: await load() };
    return last.answer;
  };
}
