// @ts-check
// One container: what it asked for, its story, its cost and its output.

import { get, may } from "../api.js";
import { h, patch } from "../dom.js";
import { count, duration, elapsed, money, resources, sum, time } from "../format.js";
import { Output } from "../output.js";
import { badge, card, containersLink, figure, timeline } from "../widgets.js";
import { changeButton } from "./containers.js";

/** @param {Visit} visit @returns {Page} */
export function container(visit) {
  const story = h("div", { class: "stack" });
  const output = may(visit.caller, "user") ? new Output(visit) : undefined;
  return {
    content: [story, output?.element],
    async update() {
      /** @type {[Api.Container, Api.Why]} */
      const [c, why] = await Promise.all([get(`containers/${visit.id}`), get(`containers/${visit.id}/why`)]);
      patch(story, summary(visit, c, why), figures(c, why), h("div", { class: "split", "data-key": "story" },
        card("Timeline", [timeline(why.timeline ?? []), why.ruled_out?.map((out) => h("p", { class: "muted" }, `${out.type} is ruled out: ${out.message}`))]),
        card("Request", request(c))));
      output?.catchUp(c);
    },
  };
}

/** @param {Visit} visit @param {Api.Container} c @param {Api.Why} why */
function summary(visit, c, why) {
  const match = { ids: [c.id] }, cause = c.outcome ?? c.reason;
  return card([c.id, " ", c.name, " ", badge(c.cancelling ? "cancelling" : c.state)],
    [cause && h("p", {}, h("code", {}, cause.code), ": ", cause.message), c.reason && why.fix && h("p", {}, h("b", {}, "Fix: "), why.fix)],
    may(visit.caller, "user") && !c.outcome && !c.cancelling && h("div", { class: "actions" },
      !c.node && c.reason?.code !== "held" && changeButton(visit, "Hold", match),
      c.state === "pending" && changeButton(visit, "Release", match),
      changeButton(visit, "Cancel", match)));
}

/** @param {Api.Container} c @param {Api.Why} why */
function figures(c, why) {
  const waits = Object.entries(why.waited_seconds ?? {}).sort((a, b) => b[1] - a[1]).map(([code]) => code);
  return h("div", { class: "figures" },
    figure("Waited", duration(sum(why.waited_seconds, ...waits)), waits.length > 0 ? `mostly ${waits[0]}` : ""),
    figure("Ran for", c.started_at ? elapsed(c.started_at, c.ended_at) : "–", c.node ? `on ${c.node}` : ""),
    figure("Attempts", String(c.attempts), `of at most ${c.max_attempts}${c.interruptions ? `, and ${count(c.interruptions, "spot interruption")}` : ""}`),
    figure("Cost", money(c.cost), c.cost_per_hour ? `${money(c.cost_per_hour)} an hour` : ""));
}

/** @param {Api.Container} c */
function request(c) {
  const labels = Object.entries(c.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  const facts = {
    Owner: containersLink({ owner: c.owner }, c.owner),
    Group: [containersLink({ group: c.group }, c.group), `, index ${c.index}`],
    Submitted: time(c.submitted_at),
    Needs: resources(c.resources) + (c.spot ? ", spot allowed" : ""),
    Priority: String(c.priority),
    Timeout: c.timeout,
    Image: c.image,
    Command: c.command && h("code", {}, c.command.map((word) => (/^[\w./=:-]+$/.test(word) ? word : JSON.stringify(word))).join(" ")),
    Labels: labels.length > 0 && labels.map((label) => h("div", {}, containersLink({ label }, label))),
  };
  return h("dl", {}, Object.entries(facts).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]));
}
