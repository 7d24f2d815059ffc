// @ts-check
// The overview: whether the cluster is healthy, and if not, why and what to do.

import { cache, get } from "../api.js";
import { Chart, historyReader, ranges, sampleOf } from "../chart.js";
import { h, patch } from "../dom.js";
import { count, elapsed, money, number, sum, time } from "../format.js";
import { card, empty, figure, gauge, rangePicker, setQuery, timeline } from "../widgets.js";
import { nodeStates } from "./nodes.js";

/** Reasons that need nobody's attention until they become a stall. */
const routine = ["held", "dependency", "starting", "launching", "node_booting", "reserved", "previous_attempt"];

/** These limits count nodes that are yet to launch, so whatever holds launches back is the likelier root. */
const ceilings = ["max_nodes", "max_cpus", "max_cost", "owner_limit"];

/** @param {Visit} visit @returns {Page} */
export function overview(visit) {
  const banner = h("div", { id: "health", class: "stack" }), figures = h("div", { class: "figures" }), why = h("div", { id: "why" });
  const range = rangePicker(visit, ranges, "1h"), readHistory = historyReader(), presentWhy = cache(), pastWhy = cache();
  /** @param {number} [at] */
  const pick = (at) => setQuery(visit, { at: at ? new Date(at * 1000).toISOString() : "" });
  const queue = new Chart(visit, "Containers", [
    { label: "Queued", color: "amber", value: (s) => sum(s.containers, "queued") },
    { label: "Locked", color: "violet", value: (s) => sum(s.containers, "locked") },
    { label: "Running", color: "blue", value: (s) => sum(s.containers, "running") },
  ], { size: "tall", pick });
  const pool = new Chart(visit, "Nodes", [
    // One node passes through both states within a step, so adding their peaks would count it twice.
    { label: "Booting", color: "violet", value: (s) => Math.max(sum(s.nodes, "launching"), sum(s.nodes, "booting")) },
    { label: "Idle", color: "green", value: (s) => sum(s.nodes, "idle") },
    { label: "Busy", color: "blue", value: (s) => sum(s.nodes, "busy", "draining") },
  ], { size: "medium", pick });
  const cost = new Chart(visit, "Cost an hour", [{ label: "All nodes", color: "grey", value: (s) => s.cost_per_hour }],
    { format: money, whole: false, pick });
  const hint = h("p", { class: "muted hint" },
    "Red is a stall; in a gap no dispatcher ran. Pick a moment, by click or arrow keys, to see why work waited then.");

  return {
    content: [banner, figures, h("div", { class: "split" },
      card("Queue against nodes", [queue.element, pool.element, hint], range.element),
      h("div", { class: "side" }, why, h("section", { class: "card" }, cost.element)))],
    async update(status) {
      const at = visit.query.get("at") ?? "", reasons = Object.keys(status.reasons ?? {}).filter((code) => status.reasons[code] > 0);
      patch(figures, figuresOf(status));
      if (status.stalls?.length > 0) patch(banner, bannersOf(status, [])); // before any call that could be slow
      /** @type {Api.ClusterWhy} */
      const present = await presentWhy(reasons.join(), 5000, () => get("why"));
      const causes = reasons.map((code) => ({ message: "", fix: "", ...present.causes?.find((c) => c.code === code), code, count: status.reasons[code] }));
      causes.sort((a, b) => b.count - a.count);
      patch(banner, bannersOf(status, causes));
      const span = await readHistory(range.seconds(), status, sampleOf(status));
      for (const chart of [queue, pool, cost]) chart.show(span, at ? Date.parse(at) / 1000 : undefined);
      patch(why, at
        ? card(`At ${time(at)}`, past(await pastWhy(at, Infinity, () => whyAt(at))), h("button", { onclick: () => pick() }, "Back to now"))
        : card("Waits by reason", causeList(causes, "Nothing waits.")));
    },
  };
}

/** @param {Api.Status} status @param {Api.Cause[]} causes */
function bannersOf(status, causes) {
  const stalls = (status.stalls ?? []).map((stall) => bannerOf("bad", "Stalled", `${stall.code} for ${elapsed(stall.since)}`, stall.message, stall.fix));
  const warnings = (status.warnings ?? []).map((warning) => bannerOf("warn", "Warning", warning.code, warning.message));
  if (stalls.length > 0) return [stalls, warnings];
  const limits = causes.filter((cause) => !routine.includes(cause.code));
  const limit = limits.find((cause) => !ceilings.includes(cause.code)) ?? limits[0];
  if (limit) return [bannerOf("warn", "Waiting", `${count(limit.count, "container")}: ${limit.code}`, limit.message, limit.fix), warnings];
  const running = sum(status.containers, "running"), waiting = sum(status.containers, "queued", "locked");
  const doing = running + waiting === 0 ? "No work is running or in line."
    : `${count(running, "container")} running, and ${waiting ? `${number(waiting)} about to start` : "none in line"}.`;
  return [bannerOf("good", "Healthy", "", doing), warnings];
}

/** @param {string} tone @param {string} verdict @param {string} note @param {string} cause @param {string} [fix] */
function bannerOf(tone, verdict, note, cause, fix) {
  return h("div", { class: "banner", "data-tone": tone },
    h("div", {}, h("strong", { role: "status" }, verdict), note && h("small", {}, note)),
    h("div", {}, h("p", {}, cause), fix && h("p", {}, h("b", {}, "Fix: "), fix)));
}

/** @param {Api.Status} status */
function figuresOf({ containers, nodes, cost_per_hour }) {
  /** @param {Counts} counts @param {string[]} keys */
  const listed = (counts, ...keys) => keys.map((key) => `${number(sum(counts, key))} ${key}`).join(" · ");
  return [
    figure("Waiting", number(sum(containers, "queued", "locked")), listed(containers, "queued", "locked")),
    figure("Running", number(sum(containers, "running")), listed(containers, "complete", "failed")),
    figure("Pending", number(sum(containers, "pending")), "held, or on a dependency"),
    figure("Nodes", number(sum(nodes, ...nodeStates)),
      `${number(sum(nodes, "launching", "booting"))} booting · ${listed(nodes, "idle")} · ${number(sum(nodes, "busy", "draining"))} busy`),
    figure("Cost an hour", money(cost_per_hour), `${money(24 * cost_per_hour)} a day at this rate`),
  ];
}

/** @param {Api.Cause[]} causes @param {string} otherwise */
function causeList(causes, otherwise) {
  if (causes.length === 0) return empty(otherwise);
  const total = causes.reduce((n, cause) => n + cause.count, 0);
  return h("ul", { class: "causes" }, causes.map((cause) => h("li", { "data-key": cause.code, class: !routine.includes(cause.code) && "limit" },
    h("code", {}, cause.code), gauge(cause.count, total, number(cause.count)),
    h("p", {}, cause.message), cause.fix && h("p", { class: "muted" }, `Fix: ${cause.fix}`))));
}

/** Returns the cluster's story at a moment, or why there is none. @param {string} at @returns {Promise<Api.ClusterWhy | string>} */
function whyAt(at) {
  return get("why", { at }).catch((error) => (error.status === 400 ? error.message.replace(/^at: /, "") : Promise.reject(error)));
}

/** @param {Api.ClusterWhy | string} why */
function past(why) {
  if (typeof why === "string") return empty(why);
  const waiting = sum(why.containers, "queued", "locked"), nodes = sum(why.nodes, ...nodeStates);
  return [
    h("p", { class: "muted" }, `${number(waiting)} waiting, ${number(sum(why.containers, "running"))} running, ${count(nodes, "node")}`),
    why.stalls?.map((stall) => h("p", { class: "bad" }, h("b", {}, `Stalled since ${time(stall.since)}: `), stall.message)),
    causeList(why.causes ?? [], "Nothing waited then."),
    why.timeline?.length > 0 && timeline(why.timeline.slice(-4)),
  ];
}
