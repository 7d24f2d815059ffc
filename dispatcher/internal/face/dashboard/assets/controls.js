// @ts-check
// Elements that take input: filters, the time range, and buttons that change something.
// Filters and ranges are kept in the page's address, so that a link shows someone else the same view.

import { byID, h, patch } from "./dom.js";
import { secondsPerDay, secondsPerHour, secondsPerMinute } from "./units.js";

const toastDurationMs = 8000;

/** @type {Record<string, number>} */
const secondsPerUnit = { m: secondsPerMinute, h: secondsPerHour, d: secondsPerDay };

/**
 * Changes parameters in the page's address, and refreshes the page.
 * @param {PageContext} context
 * @param {Record<string, string>} values An empty value removes its parameter.
 */
export function setQuery(context, values) {
  for (const [name, value] of Object.entries(values)) {
    if (value) {
      context.query.set(name, value);
    } else {
      context.query.delete(name);
    }
  }

  // Setting location.hash would reopen the page. replaceState does not.
  const path = location.hash.split("?")[0] || "#/";
  history.replaceState(null, "", context.query.size ? `${path}?${context.query}` : path);
  context.refresh();
}

/**
 * A FilterField is one field of a filter form.
 * @typedef {object} FilterField
 * @property {string} name The parameter in the page's address.
 * @property {string} label
 * @property {string} [placeholder]
 * @property {string[]} [choices] Makes the field a drop-down list.
 */

/**
 * Returns what the page's address says for each field, or "" where it says nothing.
 * @param {PageContext} context
 * @param {FilterField[]} fields
 */
export function filterValues(context, fields) {
  return Object.fromEntries(fields.map(({ name }) => [name, context.query.get(name) ?? ""]));
}

/**
 * Makes a form that writes its fields to the page's address.
 * @param {PageContext} context
 * @param {FilterField[]} fields
 * @param {() => void} [onChange]
 */
export function filterForm(context, fields, onChange) {
  /** @param {Event} event */
  const apply = (event) => {
    event.preventDefault();
    onChange?.();
    const entries = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    setQuery(context, Object.fromEntries(entries));
  };

  const values = filterValues(context, fields);
  const inputs = fields.map((field) => h("label", {}, field.label, filterInput(field, values[field.name], apply)));
  const form = h("form", { class: "filters", onsubmit: apply }, inputs, h("button", {}, "Apply"));
  return form;
}

/**
 * @param {FilterField} field
 * @param {string} value
 * @param {(event: Event) => void} onchange
 */
function filterInput({ name, placeholder, choices }, value, onchange) {
  if (!choices) {
    return h("input", { name, value, placeholder, onchange, autocomplete: "off", spellcheck: "false" });
  }
  const options = ["", ...choices].map((choice) =>
    h("option", { value: choice, selected: choice === value }, choice || "any"),
  );
  return h("select", { name, onchange }, options);
}

/**
 * Makes a row of buttons that choose how far back a page looks.
 * @param {PageContext} context
 * @param {string[]} ranges Such as "10m", "6h" and "7d".
 * @param {string} defaultRange
 */
export function rangePicker(context, ranges, defaultRange) {
  const element = h("div", { class: "toggles", role: "group", "aria-label": "Time range" });
  const selectedRange = () => ranges.find((range) => range === context.query.get("range")) ?? defaultRange;

  /** @param {string} range */
  function rangeButton(range) {
    const onclick = () => {
      setQuery(context, { range });
      draw();
    };
    return h("button", { "aria-pressed": String(range === selectedRange()), onclick }, range);
  }

  function draw() {
    patch(element, ranges.map(rangeButton));
  }

  function selectedSeconds() {
    const range = selectedRange();
    const unit = range.slice(-1);
    return parseInt(range) * secondsPerUnit[unit];
  }

  draw();
  return { element, selectedSeconds };
}

/**
 * Asks before an action that is hard to undo, and resolves to whether the user agreed.
 * @param {{question: string, consequence: string, confirmLabel: string}} text
 * @returns {Promise<boolean>}
 */
export function askToConfirm({ question, consequence, confirmLabel }) {
  return new Promise((resolve) => {
    const dialog = h("dialog", { "aria-label": question });
    const backButton = h("button", { autofocus: true, onclick: () => dialog.close() }, "Go back");
    const confirmButton = h("button", { class: "primary", onclick: () => dialog.close("yes") }, confirmLabel);
    const buttons = h("div", { class: "actions" }, backButton, confirmButton);
    dialog.append(h("h2", {}, question), h("p", {}, consequence), buttons);
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };

    document.body.append(dialog);
    dialog.showModal();
  });
}

/**
 * Makes a button that performs an action, shows the result, and refreshes the page.
 * @param {PageContext} context
 * @param {string} label
 * @param {() => Promise<string>} perform Returns a sentence about what it did, or "" if the user went back.
 * @param {{disabled?: boolean}} [options]
 */
export function actionButton(context, label, perform, { disabled } = {}) {
  const onclick = async () => {
    try {
      const result = await perform();
      if (result) showToast(h("p", {}, result));
    } catch (error) {
      showToast(h("p", { class: "bad" }, /** @type {Error} */ (error).message));
    }
    context.refresh();
  };
  return h("button", { "data-key": label, "data-action": label.toLowerCase(), onclick, disabled }, label);
}

/** @param {HTMLElement} message */
function showToast(message) {
  byID("toast").replaceChildren(message);
  setTimeout(() => message.remove(), toastDurationMs);
}
