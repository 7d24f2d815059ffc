// @ts-check
// A container's output, read on from where the last poll stopped.

import { send } from "./api.js";
import { h, patch } from "./dom.js";
import { card } from "./widgets.js";

/** Bounds the text that the browser holds. */
const keptCharacters = 500_000;

/** An Output shows the end of what one attempt wrote: the latest, unless another is chosen. */
export class Output {
  #text = h("pre", { id: "output", tabindex: 0, "aria-label": "Output", "data-empty": "Nothing has been written." });
  #attempts = h("div", { class: "ranges" });
  #note = h("p", { class: "muted" });
  #decoder = new TextDecoder();
  #chosen = 0;
  #attempt = 0;
  #offset = 0;
  #characters = 0;
  #reading = false;
  #finished = false;
  #visit;

  /** @param {Visit} visit */
  constructor(visit) {
    this.#visit = visit;
    this.element = card("Output", [this.#note, this.#text], this.#attempts);
    this.element.hidden = true; // until the container is known to exist
  }

  /** Shows what is new. A read that is cut off is resumed by the next call. @param {Api.Container} c */
  async catchUp(c) {
    this.element.hidden = false;
    const attempt = this.#chosen || c.attempts;
    patch(this.#attempts, c.attempts > 1 && Array.from({ length: c.attempts }, (_, i) => h("button", {
      "aria-pressed": String(i + 1 === attempt),
      onclick: () => { this.#chosen = i + 1 === c.attempts ? 0 : i + 1; this.#visit.refresh(); },
    }, `Attempt ${i + 1}`)));
    if (this.#reading || attempt === 0) return;
    if (attempt !== this.#attempt) this.#begin(attempt);
    if (this.#finished) return;
    this.#reading = true;
    const whole = await this.#read().catch(() => false); // the poll itself reports a lost connection
    this.#finished = whole && !!c.outcome;
    this.#reading = false;
  }

  /** @param {number} attempt */
  #begin(attempt) {
    this.#attempt = attempt;
    this.#offset = this.#characters = 0;
    this.#finished = false;
    this.#decoder = new TextDecoder();
    patch(this.#text);
    patch(this.#note);
  }

  /** Returns whether it read all that is stored. */
  async #read() {
    const { body } = await send(`containers/${this.#visit.id}/logs`, { attempt: this.#attempt, offset: this.#offset },
      { headers: { Accept: "application/x-ndjson" }, signal: this.#visit.signal });
    const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
    let rest = "", whole = false;
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop() ?? "";
      /** @type {Api.Output[]} */
      const pieces = lines.map((line) => JSON.parse(line));
      whole ||= pieces.some((piece) => piece.end);
      this.#append(pieces.map((piece) => this.#decode(piece)).join(""));
    }
    return whole;
  }

  /** @param {Api.Output} piece */
  #decode({ data = "", offset = 0, end }) {
    if (end) return "";
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0)), dropped = offset - this.#offset;
    this.#offset = offset + bytes.length;
    return (dropped > 0 ? `\n[berth: ${dropped} bytes were dropped here]\n` : "") + this.#decoder.decode(bytes, { stream: true });
  }

  /** Adds text, and scrolls to it unless the reader has scrolled up. @param {string} text */
  #append(text) {
    if (!text) return;
    const box = this.#text, following = box.scrollTop + box.clientHeight >= box.scrollHeight - 8;
    box.append(text);
    this.#characters += text.length;
    while (this.#characters > keptCharacters) {
      const oldest = /** @type {Text} */ (box.firstChild), excess = Math.min(oldest.length, this.#characters - keptCharacters);
      oldest.deleteData(0, excess);
      if (oldest.length === 0) oldest.remove();
      this.#characters -= excess;
      patch(this.#note, `This is the end of it; berth logs ${this.#visit.id} prints the whole.`);
    }
    if (following) box.scrollTop = box.scrollHeight;
  }
}
