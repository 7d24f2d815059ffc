// @ts-check
// The list of containers: filters, pages, and changes to many at once.

import { get, may, post } from "../api.js";
import { h, patch } from "../dom.js";
import { count, elapsed, money, resources, time } from "../format.js";
import { action, badge, card, confirmed, empty, filters, table } from "../widgets.js";

const pageSize = 50;
const unfinished = ["pending", "queued", "locked", "running"];
const states = ["unfinished", ...unfinished, "complete", "failed", "cancelled"];
const parameters = ["state", "owner", "group", "label", "name_prefix", "first"];
const changes = {
  Hold: { done: "Held", effect: "They do not start until they are released." },
  Release: { done: "Released", effect: "A hold is lifted. One that is not held stops waiting for its dependencies." },
  Cancel: { done: "Cancelled", effect: "Running work is stopped, and what depends on it is cancelled too. This cannot be undone." },
};

/**
 * Makes a button that changes the containers that match, once it has said how many those are.
 * @param {Visit} visit
 * @param {keyof typeof changes} verb
 * @param {object | undefined} match without one, the button is disabled
 */
export function changeButton(visit, verb, match) {
  /** @param {boolean} dry_run @returns {Promise<number>} */
  const change = async (dry_run) => (await (await post(`containers/${verb.toLowerCase()}`, { ...match, dry_run })).json()).count;
  return action(visit, verb, async () => {
    const n = await change(true);
    if (n === 0) return `There is nothing here to ${verb.toLowerCase()}.`;
    if (!await confirmed(`${verb} ${count(n, "container")}?`, changes[verb].effect, `${verb} ${n === 1 ? "it" : "them"}`)) return "";
    return `${changes[verb].done} ${count(await change(false), "container")}.`;
  }, !match);
}

/** @param {Visit} visit @returns {Page} */
export function containers(visit) {
  const list = h("div"), tools = h("div", { class: "actions" }), mayChange = may(visit.caller, "user");
  /** @type {Set<string>} */
  const selected = new Set();
  /** @type {string[]} the cursor of each page after the first, up to this one */
  let cursors = [];
  /** @param {string[]} to */
  const turn = (to) => { cursors = to; selected.clear(); visit.refresh(); };
  const form = filters(visit, [
    ["state", "State", states], visit.caller.role !== "user" && ["owner", "Owner", ""], ["name_prefix", "Name begins with", ""],
    ["label", "Label", "key=value"], ["group", "Group", "g-3"], ["first", "From id", "c-1000"],
  ], () => turn([]));

  /** @param {Api.Containers} page @param {Record<string, string>} filter */
  const draw = (page, filter) => {
    const rows = page.containers ?? [], filtered = Object.values(filter).some(Boolean), n = cursors.length;
    for (const id of selected) if (!rows.some((c) => c.id === id)) selected.delete(id);
    /** @param {string} label @param {Api.Container[]} some */
    const box = (label, some) => {
      const checked = some.every((c) => selected.has(c.id));
      const onclick = () => { some.forEach((c) => (checked ? selected.delete(c.id) : selected.add(c.id))); draw(page, filter); };
      return h("input", { type: "checkbox", "aria-label": label, checked, onclick });
    };
    const match = selected.size > 0 ? { ids: [...selected] } : matchOf(filter);
    patch(tools, mayChange && rows.length > 0 && [
      h("span", { class: "muted" }, selected.size > 0 ? `${selected.size} selected:` : match ? "All that match:" : "None selected"),
      changeButton(visit, "Hold", match), changeButton(visit, "Release", match), changeButton(visit, "Cancel", match)]);
    patch(list,
      rows.length > 0 ? table(rows, (c) => c.id, [mayChange && [box("Select this page", rows), (c) => box(`Select ${c.id}`, [c])], ...columns])
        : filtered || n > 0 ? empty("No container matches.") : empty("There are no containers yet. Try ", h("code", {}, "berth run -- echo hello")),
      (n > 0 || page.next_cursor) && h("div", { class: "actions pager", "data-key": "pager" },
        h("button", { disabled: n === 0, onclick: () => turn(cursors.slice(0, n - 1)) }, "Previous"),
        h("span", { class: "muted" }, `Page ${n + 1}`),
        h("button", { disabled: !page.next_cursor, onclick: () => turn([...cursors.slice(0, n), page.next_cursor]) }, "Next")));
  };
  return {
    content: card("Containers", [form, list], tools),
    async update() {
      const filter = Object.fromEntries(parameters.map((name) => [name, visit.query.get(name) ?? ""]));
      if (filter.state === "unfinished") filter.state = unfinished.join();
      draw(await get("containers", { ...filter, limit: pageSize, cursor: cursors.at(-1) ?? "" }), filter);
    },
  };
}

/** Returns a filter as a change takes it, if it narrows anything and a change can say all of it. @param {Record<string, string>} filter */
function matchOf({ state, owner, group, label, name_prefix, first }) {
  if (name_prefix || first || state.includes(",") || !(state || owner || group || label)) return undefined;
  const [key, ...value] = label.split("=");
  return { ...(state && { state }), ...(owner && { owner }), ...(group && { group }), ...(label && { labels: { [key]: value.join("=") } }) };
}

/** @type {[string, (c: Api.Container) => Child, string?][]} */
const columns = [
  ["Id", (c) => h("a", { href: `#/containers/${c.id}` }, c.id)],
  ["Name", (c) => c.name, "name"],
  ["State", (c) => badge(c.cancelling ? "cancelling" : c.state)],
  ["Why", (c) => (c.reason ? h("code", { title: c.reason.message }, c.reason.code) : c.state === "failed" && c.outcome?.message), "name"],
  ["Owner", (c) => c.owner],
  ["Needs", (c) => resources(c.resources)],
  ["Node", (c) => c.node],
  ["Submitted", (c) => time(c.submitted_at)],
  ["Ran for", (c) => c.started_at && elapsed(c.started_at, c.ended_at), "number"],
  ["Cost", (c) => c.cost > 0 && money(c.cost), "number"],
];
