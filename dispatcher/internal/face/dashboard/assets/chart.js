// @ts-check
// Charts of stored history, drawn by uPlot. Times here are in seconds, as uPlot has them.

import { cache, get, now } from "./api.js";
import { h } from "./dom.js";
import { day, number, time } from "./format.js";

/** @typedef {{label: string, color: string, value: (sample: Api.Sample) => number | null}} Series color names a CSS variable */
/** @typedef {{since: number, until: number, step: number, times: number[], samples: (Api.Sample | null)[], stalls: Api.PastStall[]}} Span */

export const ranges = ["10m", "1h", "6h", "24h", "7d", "30d"];

/** @param {string} at */
const secondsOf = (at) => Date.parse(at) / 1000;

/** @param {string} name */
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Returns a function that gives the last so many seconds of history, which it fetches no faster than they change. */
export function historyReader() {
  const cached = cache();
  /** @param {number} seconds @param {Api.Status} status @param {Api.Sample} present the last point */
  return async (seconds, status, present) => {
    const key = [seconds, ...(status.stalls ?? []).map((stall) => stall.since)].join();
    const since = new Date(now() - seconds * 1000).toISOString();
    const maxAgeMs = Math.min(60_000, Math.max(4000, seconds));
    return spanOf(await cached(key, maxAgeMs, () => get("history", { since })), seconds, present);
  };
}

/** Lays samples out for drawing, with a null wherever no dispatcher ran. @param {Api.History} history @param {number} seconds @param {Api.Sample} present */
function spanOf(history, seconds, present) {
  const until = secondsOf(present.at), step = history.step_seconds;
  /** @type {Span} */
  const span = { since: until - seconds, until, step, times: [], samples: [], stalls: history.stalls ?? [] };
  /** @param {number} at @param {Api.Sample | null} sample */
  const add = (at, sample) => { span.times.push(at); span.samples.push(sample); };
  const stored = (history.samples ?? []).filter((sample) => secondsOf(sample.at) < until);
  stored.forEach((sample, i) => {
    const at = secondsOf(sample.at), last = i === stored.length - 1;
    const next = last ? Math.min(until, secondsOf(history.until)) : secondsOf(stored[i + 1].at);
    add(at, sample);
    if (next - at > (last ? 3 : 1.5) * step) { // the newest sample may not be stored yet
      add(at + step, sample);
      add(at + 1.01 * step, null);
    }
  });
  add(until, present);
  return span;
}

/** Returns a status as a sample. @param {Api.Status} status @returns {Api.Sample} */
export function sampleOf(status) {
  return { ...status, at: new Date(now()).toISOString() };
}

/** A Chart shows some series over a span, with its stalls shaded. Those of a page share a cursor. */
export class Chart {
  /** @type {Span | undefined} */ #span;
  /** @type {number | undefined} */ #picked;
  #plot;
  #series;

  /**
   * @param {Visit} visit
   * @param {string} title
   * @param {Series[]} series
   * @param {{size?: string, format?: (n: number) => string, whole?: boolean, pick?: (at?: number) => void}} options
   */
  constructor(visit, title, series, { size = "", format = number, whole = true, pick } = {}) {
    this.#series = series;
    this.element = h("div", { class: `chart ${size}`, role: "group", "aria-label": title });
    this.#plot = new uPlot(this.#options(title, format, whole), [[], ...series.map(() => [])], this.element);
    const resizes = new ResizeObserver(() => requestAnimationFrame(() => this.#fit()));
    resizes.observe(this.element);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#plot.redraw(), { signal: visit.signal });
    visit.signal.addEventListener("abort", () => { resizes.disconnect(); this.#plot.destroy(); });
    if (pick) this.#allowPicking(title, pick);
  }

  /** @param {Span} span @param {number} [picked] a moment to mark */
  show(span, picked) {
    this.#span = span;
    this.#picked = picked;
    this.#plot.setData([span.times, ...this.#series.map((s) => span.samples.map((sample) => sample && s.value(sample)))]);
  }

  #fit() {
    const height = parseFloat(getComputedStyle(this.element).minHeight);
    if (this.element.isConnected) this.#plot.setSize({ width: this.element.clientWidth, height });
  }

  /** @param {string} title @param {(n: number) => string} format @param {boolean} whole */
  #options(title, format, whole) {
    const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    const axis = { stroke: () => color("muted"), font: `${Math.round(0.85 * rem)}px system-ui, sans-serif`, ticks: { show: false }, grid: { stroke: () => color("grid"), width: 1 } };
    const wholeSteps = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power));
    /** @type {(plot: any, least: number, most: number) => number[]} */
    const fromZero = (_plot, _least, most) => [0, (most || 1) * 1.12];
    /** @type {(plot: any, ticks: number[]) => string[]} */
    const amounts = (_plot, ticks) => ticks.map((n) => (n < 1000 ? format(n) : `${format(n / 1000)}k`).replace(/\.00(?!\d)/, ""));
    /** @type {(plot: any, ticks: number[], axis: number, space: number, step: number) => string[]} */
    const times = (_plot, ticks, _axis, _space, step) => ticks.map((at) => {
      const date = new Date(at * 1000), clock = date.toLocaleTimeString("en-GB").slice(0, step < 60 ? 8 : 5);
      return step >= 86400 || clock === "00:00" ? day(date) : clock;
    });
    /** @type {(write: (n: number) => string) => (plot: any, n: number | null) => string} */
    const underCursor = (write) => (_plot, n) => (n === null ? "" : write(n));
    /** @type {(plot: any, series: number, nearest: number, at: number) => number} */
    const stepUnder = (plot, _series, nearest, at) => (nearest > 0 && plot.data[0][nearest] > at ? nearest - 1 : nearest);
    return {
      title, width: 300, height: 100, padding: [8, 1.3 * rem, 0, 0],
      cursor: { dataIdx: stepUnder, y: false, drag: { x: false, y: false }, sync: { key: "page" }, points: { show: false } },
      legend: { markers: { width: 0, fill: (/** @type {any} */ _plot, /** @type {number} */ i) => `var(--${this.#series[i - 1].color})` } },
      scales: { x: { range: () => [this.#span?.since ?? 0, this.#span?.until ?? 1] }, y: { range: fromZero } },
      axes: [{ ...axis, size: 2 * rem, space: 6 * rem, values: times }, { ...axis, size: 4 * rem, space: 2 * rem, values: amounts, ...(whole && { incrs: wholeSteps }) }],
      series: [{ label: " ", value: underCursor((at) => time(at * 1000)) }, ...this.#series.map((s) => ({
        label: s.label, width: 2, stroke: () => color(s.color), fill: () => `${color(s.color)}18`,
        paths: uPlot.paths.stepped({ align: 1 }), points: { show: false }, value: underCursor(format),
      }))],
      hooks: { drawClear: [() => this.#shadeStalls()], draw: [() => this.#markMoments()] },
    };
  }

  /** Fills the chart from one time to another, at least two pixels wide. @param {number} from @param {number} to @param {string} fill @param {number} [height] */
  #band(from, to, fill, height) {
    const { ctx, bbox } = this.#plot;
    const left = Math.max(bbox.left, this.#plot.valToPos(from, "x", true)), right = this.#plot.valToPos(to, "x", true);
    if (right < left) return;
    ctx.save();
    ctx.fillStyle = fill;
    ctx.fillRect(left, bbox.top, Math.max(right - left, 2 * devicePixelRatio), height ?? bbox.height);
    ctx.restore();
  }

  #shadeStalls() {
    for (const [from, to] of this.#stalls()) this.#band(from, to, `${color("bad")}22`);
  }

  #markMoments() {
    for (const [from, to] of this.#stalls()) this.#band(from, to, color("bad"), 3 * devicePixelRatio);
    if (this.#picked) this.#band(this.#picked, this.#picked, color("text"));
  }

  #stalls() {
    const span = this.#span;
    return span?.stalls.map((stall) => [secondsOf(stall.since), stall.until ? secondsOf(stall.until) : span.until]) ?? [];
  }

  /** @param {string} title @param {(at?: number) => void} pick */
  #allowPicking(title, pick) {
    this.element.tabIndex = 0;
    this.element.ariaLabel = `${title}. The left and right arrows pick a moment, and Escape returns to the present.`;
    this.#plot.over.addEventListener("pointerup", (/** @type {PointerEvent} */ event) => {
      const x = event.clientX - this.#plot.over.getBoundingClientRect().left;
      const [before, at, after] = [x - 4, x, x + 4].map((each) => this.#plot.posToVal(each, "x"));
      const tooThinToHit = this.#stalls().find(([from, to]) => from > before && to < after);
      pick(tooThinToHit ? (tooThinToHit[0] + tooThinToHit[1]) / 2 : at);
    });
    this.element.onkeydown = (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (event.key === "Escape") pick(this.#picked = undefined);
      if (!direction || !this.#span || event.altKey || event.metaKey) return;
      event.preventDefault();
      const { since, until } = this.#span;
      const at = (this.#picked ?? until) + direction * (until - since) / (event.shiftKey ? 12 : 120);
      pick(this.#picked = at < until ? Math.max(since, at) : undefined);
    };
  }
}
