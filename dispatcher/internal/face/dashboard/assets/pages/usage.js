// @ts-check
// The Usage page shows what the nodes cost, split by owner or by the values of a label.

import * as api from "../api.js";
import { filterForm, rangePicker } from "../controls.js";
import { h, patch } from "../dom.js";
import * as format from "../format.js";
import { secondsPerHour, sumBy } from "../units.js";
import { card, emptyState, figure, gauge, table } from "../widgets.js";

const usageRanges = ["24h", "7d", "30d", "90d", "365d"];
const maxReportAgeMs = 10_000;

/**
 * The names for the report's lines that are not anyone's work, by their kind.
 * @type {Record<string, string>}
 */
const overheadNames = { lost: "Lost attempts", booting: "Booting", idle: "Idle" };

/**
 * @param {PageContext} context
 * @returns {Page}
 */
export function usagePage(context) {
  const figuresBox = h("div", { class: "figures" });
  const listBox = h("div");
  const form = filterForm(context, [{ name: "label", label: "By label, instead of owner", placeholder: "project" }]);
  const range = rangePicker(context, usageRanges, "7d");
  const cache = new api.ReplyCache();

  async function update() {
    const label = context.query.get("label");
    const by = label ? `label:${label}` : "owner";
    const rangeSeconds = range.selectedSeconds();
    const since = new Date(api.now() - rangeSeconds * 1000).toISOString();

    /** @type {Api.Usage} */
    const report = await cache.get(`${rangeSeconds} ${by}`, maxReportAgeMs, () => api.get("usage", { since, by }));
    const lines = (report.lines ?? []).filter((line) => line.cost > 0 || line.cpu_seconds > 0);

    // A user's report has only that user's own work, so a breakdown into work and overhead would mislead.
    const seesWholeCluster = context.caller.role !== "user";
    const totalFigure = figure("Total", format.money(report.total.cost), `${cpuHours(report.total)} CPU hours`);
    patch(figuresBox, totalFigure, seesWholeCluster && breakdownFigures(lines, report.total.cost));
    patch(listBox, usageTable(lines, report.total.cost, label ?? "Owner"));
  }

  return { content: [figuresBox, card("Usage", [form, listBox], range.element)], update };
}

/** @param {Api.Amount} amount */
function cpuHours(amount) {
  return format.number(amount.cpu_seconds / secondsPerHour);
}

/**
 * @param {Api.UsageLine[]} lines
 * @param {number} totalCost
 */
function breakdownFigures(lines, totalCost) {
  const parts = [
    { title: "Work", kinds: ["work"] },
    { title: "Idle and booting", kinds: ["idle", "booting"] },
    { title: "Lost attempts", kinds: ["lost"] },
  ];
  return parts.map(({ title, kinds }) => {
    const cost = sumBy(lines, (line) => (kinds.includes(line.kind) ? line.cost : 0));
    return figure(title, format.money(cost), `${format.percent(cost, totalCost)} of the total`);
  });
}

/**
 * @param {Api.UsageLine[]} lines
 * @param {number} totalCost
 * @param {string} nameHeading
 */
function usageTable(lines, totalCost, nameHeading) {
  if (lines.length === 0) return emptyState("Nothing was used in this period.");
  return table(lines, (line) => `${line.kind} ${line.name}`, [
    { heading: nameHeading, style: "name", cell: lineName },
    { heading: "Share of cost", cell: ({ cost }) => gauge(cost, totalCost, format.percent(cost, totalCost)) },
    { heading: "Cost", style: "number", cell: ({ cost }) => format.money(cost) },
    { heading: "CPU hours", style: "number", cell: cpuHours },
  ]);
}

/** @param {Api.UsageLine} line */
function lineName({ kind, name }) {
  if (kind === "work" && name) return name;
  return h("i", { class: "muted" }, overheadNames[kind] ?? "Without this label");
}
