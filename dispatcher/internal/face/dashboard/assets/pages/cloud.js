// @ts-check
// The cloud: what holds calls back, now and over time, and the decision log. It is the page for tuning rate limits.

import { get, now } from "../api.js";
import { Chart, historyReader, ranges, sampleOf } from "../chart.js";
import { h, patch } from "../dom.js";
import { duration, number, time } from "../format.js";
import { card, empty, filters, gauge, rangePicker, setQuery, table } from "../widgets.js";

/** @typedef {import("../chart.js").Span} Span */

const latest = 100;
const actions = ["launch", "launched", "launch_failed", "wait", "place", "reuse", "reserve", "pass_over", "ready", "adopt",
  "hold", "resume", "drain", "terminate", "gone", "terminate_failed", "list_failed", "lookup_failed", "ignore"];

/** @param {Visit} visit @returns {Page} */
export function cloud(visit) {
  const buckets = h("div"), bars = h("div"), log = h("div", { id: "decisions" }), chosenName = h("span");
  const range = rangePicker(visit, ranges, "1h"), readHistory = historyReader();
  const chosen = () => visit.query.get("bucket") ?? "launch";
  /** @param {string} label @param {string} color @param {keyof Api.BucketUse} field @returns {import("../chart.js").Series} */
  const series = (label, color, field) => ({ label, color, value: (s) => s.buckets?.[chosen()]?.[field] ?? (field === "tokens" ? null : 0) });
  const charts = [
    new Chart(visit, "Level", [series("Fewest tokens", "green", "tokens")], { whole: false }),
    new Chart(visit, "Calls", [series("All", "blue", "calls"), series("Throttled", "bad", "throttled"), series("Over quota", "amber", "over_quota")]),
    new Chart(visit, "Waits", [series("Seconds", "violet", "wait_seconds")], { whole: false }),
  ];
  const form = filters(visit, [["action", "Action", actions], ["reason", "Reason", "cloud_quota"], ["type", "Instance type", ""],
    ["node", "Node", "n-7"], ["container", "Container", "c-12"]]);
  const cards = [
    card("Token buckets", buckets, range.element),
    card(chosenName, h("div", { class: "thirds" }, charts.map((chart) => chart.element))),
    card("Quotas met and offerings barred", bars),
  ];
  const logCard = card("Decision log", [form, log]);

  return {
    content: visit.query.has("node") ? [logCard, cards] : [cards, logCard],
    async update(status) {
      /** @type {Api.Cloud} */
      const present = await get("cloud");
      const span = await readHistory(range.seconds(), status,
        { ...sampleOf(status), buckets: Object.fromEntries(present.buckets.map((b) => [b.name, { tokens: b.tokens }])) });
      patch(buckets, bucketTable(present.buckets, span, chosen(), (bucket) => setQuery(visit, { bucket })));
      patch(chosenName, `The ${chosen()} bucket `, h("span", { class: "muted" }, `in steps of ${duration(span.step)}`));
      for (const chart of charts) chart.show(span);
      patch(bars, barTable(present.bars ?? []));
      const filter = Object.fromEntries(["action", "reason", "type", "node", "container"].map((name) => [name, visit.query.get(name) ?? ""]));
      patch(log, decisionTable((await get("decisions", { ...filter, latest })).decisions ?? []));
    },
  };
}

/** @param {Api.Bucket[]} buckets @param {Span} span @param {string} chosen @param {(name: string) => void} choose */
function bucketTable(buckets, span, chosen, choose) {
  const samples = [...new Set(span.samples)]; // one that a gap follows is there twice
  /** @param {Api.Bucket} b @param {keyof Api.BucketUse} field */
  const total = (b, field) => samples.reduce((n, sample) => n + (sample?.buckets?.[b.name]?.[field] ?? 0), 0);
  /** @param {number} n */
  const refusals = (n) => h("span", { class: n > 0 && "bad" }, number(n));
  return table(buckets, (b) => b.name, [
    ["Bucket", (b) => h("button", { "aria-pressed": String(b.name === chosen), title: "Chart this bucket", onclick: () => choose(b.name) }, b.name)],
    ["Tokens now", (b) => gauge(b.tokens, b.burst, `${number(Math.floor(10 * b.tokens) / 10)} of ${number(b.burst)}`)],
    ["Refill a second", (b) => (b.rate < b.full_rate ? h("span", { class: "bad" }, `${number(b.rate)}, slowed from ${number(b.full_rate)}`) : number(b.rate)), "number"],
    ["Calls", (b) => number(total(b, "calls")), "number"],
    ["Waited for tokens", (b) => duration(total(b, "wait_seconds")), "number"],
    ["Throttled", (b) => refusals(total(b, "throttled")), "number"],
    ["Over quota", (b) => refusals(total(b, "over_quota")), "number"],
  ]);
}

/** @param {Api.Bar[]} bars */
function barTable(bars) {
  if (bars.length === 0) return empty("No quota is met, and no offering is barred.");
  return table(bars, (bar) => bar.code + bar.offerings, [
    ["Reason", (bar) => h("code", {}, bar.code)],
    ["Cause", (bar) => [bar.message, !!bar.quota_cpus && h("small", {}, `The quota was met at ${number(bar.quota_cpus)} CPUs.`)], "words"],
    ["Offerings", (bar) => bar.offerings?.join(", "), "name"],
    ["Last refused", (bar) => bar.since && time(bar.since)],
    ["Barred until", (bar) => {
      const left = Math.ceil((Date.parse(bar.until) - now()) / 1000);
      return left > 0 ? `${time(bar.until)}, in ${duration(left)}` : "a small launch may try again";
    }],
  ]);
}

/** @param {Api.Decision[]} decisions oldest first */
function decisionTable(decisions) {
  if (decisions.length === 0) return empty("No decision matches.");
  return [table(decisions.toReversed(), (d) => d.at + d.action, [
    ["Time", (d) => time(d.at)],
    ["Action", (d) => h("span", { class: d.action.endsWith("_failed") && "bad" }, d.action, d.times > 1 && ` ×${number(d.times)}`)],
    ["Reason", (d) => d.reason && h("code", {}, d.reason)],
    ["Node", (d) => d.node],
    ["Message", (d) => d.message, "words"],
  ]), h("p", { class: "muted hint" }, `The last ${latest} that match, newest first. berth decisions reads further back.`)];
}
