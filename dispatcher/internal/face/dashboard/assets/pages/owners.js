// @ts-check
// Owners: the share that each is due, against what it uses.

import { get } from "../api.js";
import { h, patch } from "../dom.js";
import { number, percent } from "../format.js";
import { card, containersLink, empty, gauge, table } from "../widgets.js";

/** @returns {Page} */
export function owners() {
  const list = h("div");
  return {
    content: card("Owners", [list, h("p", { class: "muted hint" },
      "A share is an owner's weight among all who have work in line or on nodes. Recent use is a mean that fades with time.")]),
    async update() {
      /** @type {Api.Owner[]} */
      const all = (await get("owners")).owners ?? [];
      const cpus = all.reduce((n, o) => n + o.cpus, 0), recent = all.reduce((n, o) => n + o.recent_cpus, 0);
      patch(list, all.length === 0 ? empty("Nobody has work, or has used a node of late.") : table(all, (o) => o.name, [
        ["Owner", (o) => containersLink({ owner: o.name }, o.name)],
        ["Weight", (o) => number(o.weight), "number"],
        ["Share", (o) => gauge(o.share, 1, percent(o.share))],
        ["CPUs now", (o) => gauge(o.cpus, cpus, number(o.cpus))],
        ["Recent CPUs", (o) => gauge(o.recent_cpus, recent, number(Math.round(100 * o.recent_cpus) / 100))],
        ["CPU limit", (o) => (o.max_cpus ? number(o.max_cpus) : "none"), "number"],
        ["Waiting", (o) => number(o.waiting), "number"],
      ]));
    },
  };
}
