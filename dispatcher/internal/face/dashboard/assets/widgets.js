// @ts-check
// The pieces that several pages show.

import { byID, h, patch } from "./dom.js";
import { duration, time } from "./format.js";

/** @param {Child} title @param {Child} body @param {Child} [tools] shown beside the title */
export function card(title, body, tools) {
  return h("section", { class: "card" }, h("div", { class: "heading" }, h("h2", {}, title), tools), body);
}

/** @param {string} label @param {string} value @param {string} note */
export function figure(label, value, note) {
  return h("div", { class: "figure" }, h("span", {}, label), h("strong", {}, value), h("small", {}, note));
}

/** @param {Child[]} words */
export function empty(...words) {
  return h("p", { class: "empty" }, words);
}

/** Shows a state, coloured by its name. @param {string} state */
export function badge(state) {
  return h("span", { class: "badge", "data-state": state }, state);
}

/** @param {number} value @param {number} max @param {string} text the same, in words */
export function gauge(value, max, text) {
  return h("span", { class: "gauge" }, h("progress", { value, max: max || 1, "aria-hidden": "true" }), h("span", {}, text));
}

/** Links to the containers that match a filter. @param {Record<string, string>} filter @param {string} text */
export function containersLink(filter, text) {
  return h("a", { href: `#/containers?${new URLSearchParams(filter)}` }, text);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {([Child, (row: Row) => Child, string?] | false)[]} columns each with its heading, its cell and its class
 */
export function table(rows, key, columns) {
  const shown = columns.filter((column) => column !== false);
  return h("div", { class: "scroll", tabindex: 0 }, h("table", { class: "rows" },
    h("thead", {}, h("tr", {}, shown.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", {}, rows.map((row) =>
      h("tr", { "data-key": key(row) }, shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));
}

/** @param {Api.Moment[]} moments */
export function timeline(moments) {
  return h("ol", { class: "timeline" }, moments.map((m) => h("li", {},
    h("time", { datetime: m.at }, time(m.at)),
    h("span", {}, m.state && badge(m.state), m.reason && h("code", {}, m.reason), m.message,
      !!m.seconds && h("span", { class: "muted" }, ` (${duration(m.seconds)})`)))));
}

/** Sets parameters of the page's address, so that it can be shared, and polls. @param {Visit} visit @param {Record<string, string>} values */
export function setQuery(visit, values) {
  for (const [name, value] of Object.entries(values)) {
    if (value) visit.query.set(name, value);
    else visit.query.delete(name);
  }
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + (visit.query.size ? `?${visit.query}` : ""));
  visit.refresh();
}

/**
 * Makes a form whose fields are parameters of the page's address.
 * @param {Visit} visit
 * @param {([string, string, string | string[]] | false)[]} fields each with its parameter, its label, and an example or the choices
 * @param {() => void} [changed]
 */
export function filters(visit, fields, changed) {
  /** @param {Event} event */
  const apply = (event) => {
    event.preventDefault();
    changed?.();
    setQuery(visit, Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])));
  };
  const form = h("form", { class: "filters", onsubmit: apply },
    fields.filter((field) => field !== false).map(([name, label, hint]) => {
      const value = visit.query.get(name) ?? "";
      return h("label", {}, label, Array.isArray(hint)
        ? h("select", { name, onchange: apply }, ["", ...hint].map((c) => h("option", { value: c, selected: c === value }, c || "any")))
        : h("input", { name, value, placeholder: hint, onchange: apply, autocomplete: "off", spellcheck: "false" }));
    }),
    h("button", {}, "Apply"));
  return form;
}

/**
 * Makes a choice of how far back a page looks.
 * @param {Visit} visit
 * @param {string[]} ranges such as "10m", "6h" and "7d"
 * @param {string} usual
 */
export function rangePicker(visit, ranges, usual) {
  const element = h("div", { class: "ranges", role: "group", "aria-label": "Time range" });
  const chosen = () => ranges.find((range) => range === visit.query.get("range")) ?? usual;
  const draw = () => patch(element, ranges.map((range) => h("button", {
    "aria-pressed": String(range === chosen()),
    onclick: () => { setQuery(visit, { range }); draw(); },
  }, range)));
  draw();
  return { element, seconds: () => parseInt(chosen()) * ({ m: 60, h: 3600 }[chosen().slice(-1)] ?? 86400) };
}

/** Asks before something that is hard to undo. @param {string} question @param {string} effect @param {string} verb @returns {Promise<boolean>} */
export function confirmed(question, effect, verb) {
  return new Promise((resolve) => {
    /** @type {HTMLDialogElement} */
    const dialog = h("dialog", { "aria-label": question, onclose: () => { dialog.remove(); resolve(dialog.returnValue === "yes"); } },
      h("h2", {}, question), h("p", {}, effect),
      h("div", { class: "actions" },
        h("button", { autofocus: true, onclick: () => dialog.close() }, "Go back"),
        h("button", { class: "primary", onclick: () => dialog.close("yes") }, verb)));
    document.body.append(dialog);
    dialog.showModal();
  });
}

/**
 * Makes a button that changes something, tells how that went, and polls.
 * @param {Visit} visit
 * @param {string} label
 * @param {() => Promise<string>} act returns what it did, or "" if it was called off
 * @param {boolean} [disabled]
 */
export function action(visit, label, act, disabled) {
  const onclick = async () => {
    const told = await act().then((done) => done && h("p", {}, done), (error) => h("p", { class: "bad" }, error.message));
    visit.refresh();
    if (!told) return;
    byID("toast").replaceChildren(told);
    setTimeout(() => told.remove(), 8000);
  };
  return h("button", { "data-key": label, "data-action": label.toLowerCase(), onclick, disabled }, label);
}
