// @ts-check
// The pool: each node, how full it is, and what an operator can do to it.

import { get, may, post } from "../api.js";
import { h, patch } from "../dom.js";
import { bytes, count, elapsed, money, number, percent, size } from "../format.js";
import { action, badge, card, confirmed, empty, figure, filters, gauge, table } from "../widgets.js";

/** Bounds the rows, since a pool may have thousands of nodes. */
const mostRows = 200;
export const nodeStates = ["launching", "booting", "idle", "busy", "draining", "terminating"];

/** @param {Visit} visit @returns {Page} */
export function nodes(visit) {
  const totals = h("div", { class: "figures" }), list = h("div");
  return {
    content: [totals, card("Nodes", [filters(visit, [["state", "State", nodeStates], ["find", "Find", "id, instance, type or zone"]]), list])],
    async update() {
      /** @type {Api.Node[]} */
      const all = (await get("nodes")).nodes ?? [];
      const state = visit.query.get("state"), find = visit.query.get("find") ?? "";
      const found = all.filter((n) => (!state || n.state === state) && [n.id, n.instance_id, n.type, n.zone].join(" ").includes(find));
      patch(totals, figures(all));
      patch(list,
        found.length > 0 ? rows(visit, found.slice(0, mostRows))
          : empty(all.length > 0 ? "No node matches." : "There are no nodes. berth launches them when work needs them."),
        found.length > mostRows && empty(`These are the first ${mostRows} of ${number(found.length)}. Filter to see the others.`));
    },
  };
}

/** @param {Api.Node[]} all */
function figures(all) {
  /** @param {(n: Api.Node) => number | undefined} of */
  const total = (of) => all.reduce((sum, n) => sum + (of(n) ?? 0), 0);
  /** @param {string} label @param {(r: Api.Resources) => number | undefined} of @param {(n: number) => string} write */
  const fullness = (label, of, write) => {
    const used = total((n) => of(n.used)), most = total((n) => of(n.size));
    return figure(label, percent(used / (most || 1)), `${write(used)} of ${write(most)}`);
  };
  return [
    figure("Nodes", number(all.length), `${total((n) => Number(n.spot))} spot · ${total((n) => Number(n.held))} held`),
    fullness("CPUs reserved", (r) => r.cpus, number),
    fullness("Memory reserved", (r) => bytes(r.memory), size),
    figure("Cost an hour", money(total((n) => n.cost_per_hour)), "with volumes"),
  ];
}

/** @param {Visit} visit @param {Api.Node[]} shown */
function rows(visit, shown) {
  return table(shown, (n) => n.id, [
    ["Node", (n) => [h("a", { href: `#/cloud?node=${n.id}`, title: "Its decisions" }, n.id), h("small", {}, n.instance_id)]],
    ["State", (n) => [badge(n.state), n.held && badge("held"), h("small", {}, `for ${elapsed(n.since)}`, n.message && `: ${n.message}`)], "name"],
    ["Type", (n) => [n.type, h("small", {}, [n.spot ? "spot" : "on demand", n.zone].filter(Boolean).join(", "))]],
    ["CPUs", (n) => [gauge(n.used.cpus ?? 0, n.size.cpus ?? 0, `${number(n.used.cpus ?? 0)} of ${number(n.size.cpus ?? 0)}`),
      !!n.size.gpus && h("small", {}, `${n.used.gpus ?? 0} of ${count(n.size.gpus, "GPU")}`)]],
    ["Memory", (n) => gauge(bytes(n.used.memory), bytes(n.size.memory), `${number(bytes(n.used.memory) / 2 ** 30)} of ${size(bytes(n.size.memory))}`)],
    ["Containers", (n) => n.containers, "number"],
    ["Cost an hour", (n) => [money(n.cost_per_hour), h("small", {}, `${money(n.cost)} so far`)], "number"],
    may(visit.caller, "operator") && [h("span", { class: "unseen" }, "Actions"), (n) => n.state !== "terminating" && buttons(visit, n)],
  ]);
}

/** @param {Visit} visit @param {Api.Node} n */
function buttons(visit, n) {
  /** @param {string} verb @param {string} done @param {string} [effect] to confirm first */
  const button = (verb, done, effect) => action(visit, verb, async () => {
    if (effect && !await confirmed(`${verb} ${n.id}?`, effect, verb)) return "";
    await post(`nodes/${n.id}/${verb.toLowerCase()}`);
    return `${n.id} ${done}.`;
  });
  const draining = n.state === "draining";
  return h("div", { class: "actions" },
    n.held || draining ? button("Resume", "is back in use") : button("Hold", "is held"),
    !draining && button("Drain", "is draining", "It takes no new work, and ends once its containers have finished."),
    button("Terminate", "is ending", `It ends now, with ${count(n.containers, "container")} on it. Each loses an attempt.`));
}
