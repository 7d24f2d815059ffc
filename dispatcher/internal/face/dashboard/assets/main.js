// @ts-check
// The frame around the pages: who is signed in, which page shows, and the polling that keeps it live.

import { Problem, dropToken, get, keepToken, may, token } from "./api.js";
import { byID, h, patch } from "./dom.js";
import { time } from "./format.js";
import { cloud } from "./pages/cloud.js";
import { container } from "./pages/container.js";
import { containers } from "./pages/containers.js";
import { nodes } from "./pages/nodes.js";
import { overview } from "./pages/overview.js";
import { owners } from "./pages/owners.js";
import { signIn } from "./pages/signin.js";
import { usage } from "./pages/usage.js";
import { empty } from "./widgets.js";

const pollMs = 2000;
const watchers = ["viewer", "operator"], everyone = [...watchers, "user"];
const sections = [
  { path: "", title: "Overview", roles: everyone, open: overview },
  { path: "containers", title: "Containers", roles: everyone, open: (/** @type {Visit} */ v) => (v.id ? container(v) : containers(v)) },
  { path: "owners", title: "Owners", roles: everyone, open: owners },
  { path: "nodes", title: "Nodes", roles: watchers, open: nodes },
  { path: "cloud", title: "Cloud", roles: watchers, open: cloud },
  { path: "usage", title: "Usage", roles: everyone, open: usage },
];

let leaving = new AbortController();
let wake = () => {};

/** Leaves the page that shows, and opens the one that the address names. */
function navigate() {
  if (location.hash.startsWith("#token=")) {
    const query = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
    keepToken(query.get("token") ?? "", false);
    query.delete("token");
    history.replaceState(null, "", query.size ? `#/?${query}` : "#/");
  }
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  /** @type {((status: Api.Status) => Promise<void>) | undefined} */
  let update;
  poll(signal, async () => {
    update ??= open(await get("whoami"), signal);
    await update(await get("status"));
  });
}

/** Shows a page, and returns what keeps it and the header up to date. @param {Api.Caller} caller @param {AbortSignal} signal */
function open(caller, signal) {
  signal.throwIfAborted();
  const address = new URL(`/${location.hash.replace(/^#[/\\]*/, "")}`, location.origin);
  const [, path, id = ""] = address.pathname.split("/");
  const allowed = sections.filter((section) => may(caller, ...section.roles));
  const section = allowed.find((each) => each.path === path);
  const page = section?.open({ caller, id, query: address.searchParams, signal, refresh: () => wake() });
  const title = id || section?.title || "No such page";

  /** @param {boolean} stalled */
  const drawHeader = (stalled) => {
    document.title = `${stalled ? "Stalled · " : ""}${title} · ${caller.cluster}`;
    patch(byID("top"),
      h("a", { class: "brand", href: "#/", title: `berth ${caller.version}` }, h("img", { src: "assets/icon.svg", alt: "" }), caller.cluster),
      h("nav", {}, allowed.map((each) => h("a", { href: `#/${each.path}`, "aria-current": each === section && "page" }, each.title))),
      h("div", { class: "caller" },
        stalled && h("a", { class: "badge", "data-state": "stalled", href: "#/" }, "stalled"),
        h("span", { class: "muted" }, caller.owner === caller.role ? caller.owner : `${caller.owner} (${caller.role})`),
        token() && h("button", { onclick: () => { dropToken(); navigate(); } }, "Sign out")));
  };
  drawHeader(false);
  replacePage(h("h1", { class: "unseen" }, title), page?.content ?? empty("There is no such page, or your role may not see it."));
  return async (/** @type {Api.Status} */ status) => {
    if (signal.aborted) return;
    drawHeader(status.stalls?.length > 0);
    await page?.update(status);
  };
}

/** @param {Child[]} content */
function replacePage(...content) {
  byID("page").replaceChildren(h("div", { class: "stack" }, content));
  byID("page").focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Repeats a step until the page is left, and says so whenever what shows is out of date. @param {AbortSignal} signal @param {() => Promise<void>} step */
async function poll(signal, step) {
  let heardAt = 0;
  while (!signal.aborted) {
    const woken = new Promise((resolve) => { wake = () => resolve(undefined); });
    const error = await step().catch((thrown) => thrown);
    if (signal.aborted) return;
    if (error?.status === 401) return askForToken(token() ? error.message : "");
    if (!error) heardAt = Date.now();
    else if (!(error instanceof Problem)) console.error(error);
    showTrouble(error, heardAt);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, document.hidden ? 5 * pollMs : pollMs))]);
  }
}

/** @param {Problem | undefined} error @param {number} heardAt when a poll last succeeded */
function showTrouble(error, heardAt) {
  const disconnected = !!error && (error.status === 0 || error.status >= 500);
  document.body.dataset.trouble = disconnected ? "disconnected" : error ? "refused" : "";
  if (disconnected) document.title = "Disconnected · berth";
  patch(byID("trouble"), error && h("div", { class: "banner", "data-tone": "warn" },
    h("strong", {}, disconnected ? "Disconnected" : "Not shown"),
    h("div", {}, h("p", {}, error.message),
      disconnected && h("p", {}, heardAt > 0 && `What you see is from ${time(heardAt)}. `, "This page keeps trying."))));
}

/** @param {string} refusal why the last token was refused, if there was one */
function askForToken(refusal) {
  leaving.abort();
  if (refusal) dropToken();
  showTrouble(undefined, 0);
  document.title = "Sign in · berth";
  patch(byID("top"));
  replacePage(signIn(refusal, navigate));
  byID("token").focus();
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => wake());
navigate();
