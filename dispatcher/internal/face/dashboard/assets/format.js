// @ts-check
// Numbers, times and sizes as people read them.

import { now } from "./api.js";

/** @param {number} n */
export function number(n) {
  return n.toLocaleString("en", Math.abs(n) < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: n < 100 ? 1 : 0 });
}

/** @param {number} n @param {string} noun */
export function count(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {number} dollars */
export function money(dollars) {
  const digits = dollars < 0.1 ? 4 : dollars < 1 ? 3 : 2;
  return `$${dollars.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: digits })}`;
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)}ms`;
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

/** Says how long it was from one time to another, by default the present. @param {string} since @param {string} [until] */
export function elapsed(since, until) {
  return duration(((until ? Date.parse(until) : now()) - Date.parse(since)) / 1000);
}

/** Gives a time in the browser's zone, with its date unless that is today. @param {string | number} at */
export function time(at) {
  const date = new Date(at);
  const clock = date.toLocaleTimeString("en-GB");
  return date.toDateString() === new Date(now()).toDateString() ? clock : `${day(date)} ${clock}`;
}

/** @param {Date} date */
export function day(date) {
  return date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
}

/** Reads a size as the API writes it. @param {string} [text] */
export function bytes(text = "0") {
  const [, digits, prefix, binary] = /^(\d+)([KMGT]?)(i?)/.exec(text) ?? ["", "0", "", ""];
  return Number(digits) * (binary ? 1024 : 1000) ** (prefix ? "KMGT".indexOf(prefix) + 1 : 0);
}

/** @param {number} n of bytes */
export function size(n) {
  return n > 0 && n < 2 ** 30 ? `${number(n / 2 ** 20)} MiB` : `${number(n / 2 ** 30)} GiB`;
}

/** @param {Api.Resources} r */
export function resources(r) {
  return [count(r.cpus ?? 0, "CPU"), size(bytes(r.memory)), r.gpus && count(r.gpus, "GPU")].filter(Boolean).join(", ");
}

/** Adds up some of the counts. @param {Counts | null} counts @param {string[]} keys */
export function sum(counts, ...keys) {
  return keys.reduce((total, key) => total + (counts?.[key] ?? 0), 0);
}
