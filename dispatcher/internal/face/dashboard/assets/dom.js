// @ts-check
// Building and updating elements. A string only ever becomes a text node or an attribute's value.

/**
 * Makes an element. An attribute that is false or undefined is left out, and a function is a handler.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/**
 * Makes parent's content equal to children, and touches only what differs, so that focus, selected text and
 * scrolling outlast a poll. An element with a data-key is only ever matched with one of the same key.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const wanted = keyed(nodesOf(children));
  const present = keyed([...parent.childNodes]);
  for (const [key, node] of present) if (!wanted.has(key)) parent.removeChild(node);
  let place = parent.firstChild;
  for (const [key, node] of wanted) {
    const kept = present.get(key);
    if (kept) copy(node, kept);
    if (place && kept === place) place = place.nextSibling;
    else parent.insertBefore(kept ?? node, place);
  }
}

/** Names each node by its kind, its data-key and its place among its like. @param {Node[]} nodes */
function keyed(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(nodes.map((node) => {
    const kind = `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, node];
  }));
}

/** @param {Node} from @param {Node} to */
function copy(from, to) {
  if (!(from instanceof HTMLElement && to instanceof HTMLElement)) {
    if (to.nodeValue !== from.nodeValue) to.nodeValue = from.nodeValue;
    return;
  }
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  to.onclick = from.onclick;
  if (from instanceof HTMLInputElement && to instanceof HTMLInputElement) to.checked = from.checked;
  patch(to, [...from.childNodes]);
}

/** Returns one of index.html's elements. @param {string} id */
export function byID(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
