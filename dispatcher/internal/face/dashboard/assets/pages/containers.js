// @ts-check
// The Containers page lists containers a page at a time, and can hold, release or cancel many at once.

import * as api from "../api.js";
import { hasRole } from "../auth.js";
import { actionButton, askToConfirm, filterForm, filterValues } from "../controls.js";
import { h, patch } from "../dom.js";
import * as format from "../format.js";
import { finishedContainerStates, unfinishedContainerStates } from "../states.js";
import { card, containerBadge, emptyState, table } from "../widgets.js";

const pageSize = 50;

/** The names of these fields are also the API's query parameters. */
const filterFields = [
  { name: "state", label: "State", choices: ["unfinished", ...unfinishedContainerStates, ...finishedContainerStates] },
  { name: "owner", label: "Owner" },
  { name: "name_prefix", label: "Name begins with" },
  { name: "label", label: "Label", placeholder: "key=value" },
  { name: "group", label: "Group", placeholder: "g-3" },
  { name: "first", label: "From id", placeholder: "c-1000" },
];

/** @type {import("../widgets.js").Column<Api.Container>[]} */
const columns = [
  { heading: "Id", cell: ({ id }) => h("a", { href: `#/containers/${id}` }, id) },
  { heading: "Name", style: "name", cell: ({ name }) => name },
  { heading: "State", cell: containerBadge },
  { heading: "Why", style: "name", cell: reasonOrFailure },
  { heading: "Owner", cell: ({ owner }) => owner },
  { heading: "Needs", cell: ({ resources }) => format.resources(resources) },
  { heading: "Node", cell: ({ node }) => node },
  { heading: "Submitted", cell: (container) => format.time(container.submitted_at) },
  { heading: "Ran for", style: "number", cell: runTime },
  { heading: "Cost", style: "number", cell: ({ cost }) => cost > 0 && format.money(cost) },
];

const changes = {
  Hold: {
    pastTense: "Held",
    consequence: "Held containers do not start until they are released.",
  },
  Release: {
    pastTense: "Released",
    consequence: "Held containers are no longer held. Any others stop waiting for their dependencies.",
  },
  Cancel: {
    pastTense: "Cancelled",
    consequence: "Running work is stopped, and work that depends on it is cancelled too. This cannot be undone.",
  },
};

/**
 * @param {PageContext} context
 * @returns {Page}
 */
export function containersPage(context) {
  return new ContainerList(context);
}

/** A ContainerList remembers which page of the list is shown, and which of its rows are selected. */
class ContainerList {
  #context;
  #canChange;
  #listBox = h("div");
  #toolbar = h("div", { class: "actions" });

  /** @type {Set<string>} */
  #selectedIDs = new Set();

  /**
   * The API's cursors only go forwards. To be able to go back, this keeps the cursor of every page
   * from the second to the current one.
   * @type {string[]}
   */
  #cursors = [];

  /**
   * The filter that the shown rows were fetched with.
   * @type {Record<string, string>}
   */
  #filter = {};

  /** @type {Api.Container[]} */
  #rows = [];
  #nextCursor = "";

  /** @param {PageContext} context */
  constructor(context) {
    this.#context = context;
    this.#canChange = hasRole(context.caller, "user");

    const seesAllOwners = context.caller.role !== "user";
    const fields = filterFields.filter((field) => seesAllOwners || field.name !== "owner");
    const form = filterForm(context, fields, () => this.#goToPage([]));
    this.content = card("Containers", [form, this.#listBox], this.#toolbar);
  }

  async update() {
    const filter = filterValues(this.#context, filterFields);
    if (filter.state === "unfinished") filter.state = unfinishedContainerStates.join();

    const cursor = this.#cursors.at(-1) ?? "";
    /** @type {Api.Containers} */
    const reply = await api.get("containers", { ...filter, brief: "true", limit: pageSize, cursor });
    this.#filter = filter;
    this.#rows = reply.containers ?? [];
    this.#nextCursor = reply.next_cursor;

    // A button must never act on a selected row that the user can no longer see.
    for (const id of this.#selectedIDs) {
      if (!this.#rows.some((row) => row.id === id)) this.#selectedIDs.delete(id);
    }
    this.#draw();
  }

  /** @param {string[]} cursors The new value of #cursors. An empty list means the first page. */
  #goToPage(cursors) {
    this.#cursors = cursors;
    this.#selectedIDs.clear();
    this.#context.refresh();
  }

  #draw() {
    const hasRows = this.#rows.length > 0;
    patch(this.#toolbar, this.#canChange && hasRows && this.#changeButtons());
    patch(this.#listBox, hasRows ? this.#table() : this.#emptyState(), this.#pager());
  }

  /** The buttons act on the selected rows. If none is selected, they act on everything that the filter matches. */
  #changeButtons() {
    const selectedCount = this.#selectedIDs.size;
    const selector = selectedCount > 0 ? { ids: [...this.#selectedIDs] } : filterToSelector(this.#filter);

    let scope = "None selected";
    if (selectedCount > 0) {
      scope = `${selectedCount} selected:`;
    } else if (selector) {
      scope = "All that match:";
    }
    return [
      h("span", { class: "muted" }, scope),
      changeButton(this.#context, "Hold", selector),
      changeButton(this.#context, "Release", selector),
      changeButton(this.#context, "Cancel", selector),
    ];
  }

  #table() {
    const checkboxColumn = {
      heading: this.#checkbox("Select this page", this.#rows),
      cell: (/** @type {Api.Container} */ row) => this.#checkbox(`Select ${row.id}`, [row]),
    };
    return table(this.#rows, (row) => row.id, [this.#canChange && checkboxColumn, ...columns]);
  }

  /**
   * @param {string} label
   * @param {Api.Container[]} rows The rows that it selects and deselects.
   */
  #checkbox(label, rows) {
    const checked = rows.every((row) => this.#selectedIDs.has(row.id));
    const onclick = () => {
      for (const row of rows) {
        if (checked) {
          this.#selectedIDs.delete(row.id);
        } else {
          this.#selectedIDs.add(row.id);
        }
      }
      this.#draw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onclick });
  }

  #emptyState() {
    const isFiltered = Object.values(this.#filter).some(Boolean);
    if (isFiltered || this.#cursors.length > 0) return emptyState("No container matches.");
    return emptyState("There are no containers yet. Try ", h("code", {}, "berth run -- echo hello"));
  }

  #pager() {
    const isFirstPage = this.#cursors.length === 0;
    const isLastPage = !this.#nextCursor;
    if (isFirstPage && isLastPage) return undefined;

    // These are worked out now, and not at the click, so that a double click moves only one page.
    const previousPage = this.#cursors.slice(0, -1);
    const nextPage = [...this.#cursors, this.#nextCursor];
    return h(
      "div",
      { class: "actions pager", "data-key": "pager" },
      h("button", { disabled: isFirstPage, onclick: () => this.#goToPage(previousPage) }, "Previous"),
      h("span", { class: "muted" }, `Page ${this.#cursors.length + 1}`),
      h("button", { disabled: isLastPage, onclick: () => this.#goToPage(nextPage) }, "Next"),
    );
  }
}

/** @param {Api.Container} container */
function reasonOrFailure({ reason, state, outcome }) {
  if (reason) return h("code", { title: format.message(reason.message) }, reason.code);

  // A complete container can have met an error that it ignored, or have lost a process for lack of memory.
  const hadSetback = state === "complete" && outcome?.message !== "it exited with status 0";
  return (state === "failed" || hadSetback) && outcome?.message;
}

/** @param {Api.Container} container */
function runTime(container) {
  return container.started_at && format.elapsed(container.started_at, container.ended_at);
}

/**
 * A Selector tells the hold, release and cancel routes which containers to change.
 * @typedef {{ids?: string[], state?: string, owner?: string, group?: string, labels?: Record<string, string>}} Selector
 */

/**
 * Converts the list's filter to a selector. It returns undefined if the filter is empty, or has a part
 * that a selector cannot express. Leaving that part out would change containers that are not in the list.
 * @param {Record<string, string>} filter
 */
function filterToSelector({ state, owner, group, label, name_prefix, first }) {
  const isEmpty = !state && !owner && !group && !label;
  const hasUnsupportedPart = name_prefix || first || state.includes(",");
  if (isEmpty || hasUnsupportedPart) return undefined;

  /** @type {Selector} */
  const selector = {};
  if (state) selector.state = state;
  if (owner) selector.owner = owner;
  if (group) selector.group = group;
  if (label) {
    const [key, ...valueParts] = label.split("=");
    selector.labels = { [key]: valueParts.join("=") };
  }
  return selector;
}

/**
 * Makes a button that changes the selected containers. It first counts them with a dry run, and asks the user.
 * @param {PageContext} context
 * @param {keyof typeof changes} verb
 * @param {Selector | undefined} selector Without one, the button is disabled.
 */
export function changeButton(context, verb, selector) {
  const { pastTense, consequence } = changes[verb];

  /** @type {(options: {dryRun: boolean}) => Promise<number>} */
  const sendChange = async ({ dryRun }) => {
    const response = await api.post(`containers/${verb.toLowerCase()}`, { ...selector, dry_run: dryRun });
    const reply = await response.json();
    return reply.count;
  };

  const perform = async () => {
    const matched = await sendChange({ dryRun: true });
    if (matched === 0) return `There is nothing here to ${verb.toLowerCase()}.`;

    const confirmed = await askToConfirm({
      question: `${verb} ${format.count(matched, "container")}?`,
      consequence,
      confirmLabel: `${verb} ${matched === 1 ? "it" : "them"}`,
    });
    if (!confirmed) return "";

    const changed = await sendChange({ dryRun: false });
    return `${pastTense} ${format.count(changed, "container")}.`;
  };
  return actionButton(context, verb, perform, { disabled: !selector });
}
