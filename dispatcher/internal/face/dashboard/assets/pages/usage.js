// @ts-check
// Usage: what the nodes cost, and on whom or what it went.

import { cache, get, now } from "../api.js";
import { h, patch } from "../dom.js";
import { money, number, percent } from "../format.js";
import { card, empty, figure, filters, gauge, rangePicker, table } from "../widgets.js";

/** @type {Record<string, string>} */
const overheads = { lost: "Lost attempts", booting: "Booting", idle: "Idle" };

/** @param {Visit} visit @returns {Page} */
export function usage(visit) {
  const totals = h("div", { class: "figures" }), list = h("div"), cached = cache();
  const range = rangePicker(visit, ["24h", "7d", "30d", "90d", "365d"], "7d");
  return {
    content: [totals, card("Usage", [filters(visit, [["label", "By label, instead of owner", "project"]]), list], range.element)],
    async update() {
      const label = visit.query.get("label"), by = label ? `label:${label}` : "owner";
      const since = new Date(now() - range.seconds() * 1000).toISOString();
      /** @type {Api.Usage} */
      const report = await cached(`${range.seconds()} ${by}`, 10_000, () => get("usage", { since, by }));
      const lines = (report.lines ?? []).filter((line) => line.cost > 0 || line.cpu_seconds > 0), { total } = report;
      /** @param {string} title @param {string[]} kinds */
      const part = (title, ...kinds) => {
        const cost = lines.reduce((n, line) => n + (kinds.includes(line.kind) ? line.cost : 0), 0);
        return figure(title, money(cost), `${percent(cost / (total.cost || 1))} of the total`);
      };
      patch(totals, figure("Total", money(total.cost), `${number(total.cpu_seconds / 3600)} CPU hours`),
        visit.caller.role !== "user" && [part("Work", "work"), part("Idle and booting", "idle", "booting"), part("Lost attempts", "lost")]);
      patch(list, lines.length === 0 ? empty("Nothing was used in this time.") : table(lines, (line) => `${line.kind} ${line.name}`, [
        [label ?? "Owner", (line) => (line.kind === "work" && line.name) || h("i", { class: "muted" }, overheads[line.kind] ?? "Without this label"), "name"],
        ["Share of cost", (line) => gauge(line.cost, total.cost, percent(line.cost / (total.cost || 1)))],
        ["Cost", (line) => money(line.cost), "number"],
        ["CPU hours", (line) => number(line.cpu_seconds / 3600), "number"],
      ]));
    },
  };
}
