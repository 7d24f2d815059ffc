// @ts-check
// Shows a container's output. Each poll reads on from where the previous one stopped.

import * as api from "./api.js";
import { h, patch } from "./dom.js";
import { card } from "./widgets.js";

/** Older output is removed from the page beyond this, so that the browser stays responsive. */
const maxCharacters = 500_000;

/** A reader who has scrolled up by less than this still counts as following the end of the output. */
const followTolerancePx = 8;

/** An OutputView shows the end of one attempt's output. That is the latest attempt, unless the user selects another. */
export class OutputView {
  #context;
  #textBox = h("pre", { id: "output", tabindex: 0, "aria-label": "Output", "data-empty": "There is no output." });
  #attemptButtons = h("div", { class: "toggles" });
  #truncationNote = h("p", { class: "muted" });

  /** The attempt that the user selected, or 0 to follow the latest. */
  #selectedAttempt = 0;
  #shownAttempt = 0;
  #shownCharacters = 0;

  /** The offset in bytes at which the next read starts. */
  #nextOffset = 0;

  /** One decoder is used for a whole attempt, because a character may be split between two reads. */
  #decoder = new TextDecoder();

  #isReading = false;

  /** Is true once the container has ended and all its output is shown, so there is nothing left to poll for. */
  #isComplete = false;

  /** @param {PageContext} context */
  constructor(context) {
    this.#context = context;
    this.element = card("Output", [this.#truncationNote, this.#textBox], this.#attemptButtons);
    this.element.hidden = true; // The first update shows it, once the container is known to exist.
  }

  /**
   * Reads and shows the new output. If a read is cut off, the next call resumes it.
   * @param {Api.Container} container
   */
  async update(container) {
    const attempt = this.#selectedAttempt || container.attempts;
    this.element.hidden = false;
    this.#drawAttemptButtons(container.attempts, attempt);

    if (this.#isReading || attempt === 0) return;
    if (attempt !== this.#shownAttempt) this.#switchTo(attempt);
    if (this.#isComplete) return;

    this.#isReading = true;
    // An error is not shown here, because the page's own poll reports a lost connection.
    const reachedEnd = await this.#readNewOutput().catch(() => false);
    this.#isComplete = reachedEnd && Boolean(container.outcome);
    this.#isReading = false;
  }

  /**
   * @param {number} latestAttempt
   * @param {number} pressedAttempt
   */
  #drawAttemptButtons(latestAttempt, pressedAttempt) {
    const buttons = [];
    for (let attempt = 1; attempt <= latestAttempt; attempt++) {
      const onclick = () => {
        this.#selectedAttempt = attempt === latestAttempt ? 0 : attempt;
        this.#context.refresh();
      };
      buttons.push(h("button", { "aria-pressed": String(attempt === pressedAttempt), onclick }, `Attempt ${attempt}`));
    }
    patch(this.#attemptButtons, buttons.length > 1 && buttons);
  }

  /** @param {number} attempt */
  #switchTo(attempt) {
    this.#shownAttempt = attempt;
    this.#shownCharacters = 0;
    this.#nextOffset = 0;
    this.#isComplete = false;
    this.#decoder = new TextDecoder();
    patch(this.#textBox);
    patch(this.#truncationNote);
  }

  /** Appends the output as it arrives, and returns whether it read everything that is stored so far. */
  async #readNewOutput() {
    const query = { attempt: this.#shownAttempt, offset: this.#nextOffset };
    const request = { headers: { Accept: "application/x-ndjson" }, signal: this.#context.signal };
    const response = await api.send(`containers/${this.#context.id}/logs`, query, request);
    const body = /** @type {ReadableStream} */ (response.body);
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();

    let partialLine = "";
    let reachedEnd = false;
    while (true) {
      const { done, value } = await reader.read();
      if (done) return reachedEnd;

      const lines = (partialLine + value).split("\n");
      partialLine = lines.pop() ?? "";

      /** @type {Api.Output[]} */
      const chunks = lines.map((line) => JSON.parse(line));
      reachedEnd ||= chunks.some((chunk) => chunk.end);
      this.#append(chunks.map((chunk) => this.#consume(chunk)).join(""));
    }
  }

  /**
   * Moves #nextOffset past a chunk, and returns the chunk's text.
   * @param {Api.Output} chunk
   */
  #consume({ data = "", offset = 0, end }) {
    if (end) return "";
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const droppedBytes = offset - this.#nextOffset;
    this.#nextOffset = offset + bytes.length;

    const notice = droppedBytes > 0 ? `\n[berth: ${droppedBytes} bytes were dropped here]\n` : "";
    return notice + this.#decoder.decode(bytes, { stream: true });
  }

  /**
   * Adds text, and scrolls to it unless the reader has scrolled up.
   * @param {string} text
   */
  #append(text) {
    if (!text) return;
    const box = this.#textBox;
    const isFollowing = box.scrollTop + box.clientHeight >= box.scrollHeight - followTolerancePx;

    box.append(text);
    this.#shownCharacters += text.length;
    this.#removeOldestText();
    if (isFollowing) box.scrollTop = box.scrollHeight;
  }

  #removeOldestText() {
    if (this.#shownCharacters <= maxCharacters) return;
    patch(this.#truncationNote, `Only the end is shown. To see all of it, run berth logs ${this.#context.id}.`);

    while (this.#shownCharacters > maxCharacters) {
      const oldest = /** @type {Text} */ (this.#textBox.firstChild);
      const excess = Math.min(oldest.length, this.#shownCharacters - maxCharacters);
      oldest.deleteData(0, excess);
      if (oldest.length === 0) oldest.remove();
      this.#shownCharacters -= excess;
    }
  }
}
