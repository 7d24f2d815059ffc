// @ts-check

import { keepToken } from "../api.js";
import { h } from "../dom.js";

/** Makes the form that asks for a token. @param {string} refusal of the last one @param {() => void} done */
export function signIn(refusal, done) {
  const secret = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const lasting = h("input", { type: "checkbox" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(secret.value.trim(), lasting.checked);
    done();
  };
  return h("form", { class: "card sign-in", onsubmit },
    h("h1", { class: "brand" }, h("img", { src: "assets/icon.svg", alt: "" }), "Sign in to berth"),
    h("label", { for: "token" }, "Token"), secret,
    refusal && h("p", { class: "bad", role: "alert" }, refusal),
    h("label", {}, lasting, " Stay signed in on this browser"),
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted" }, "The first token is in ", h("code", {}, "admin.token"), " in the state folder. ",
      h("code", {}, "berth token create"), " makes others."));
}
