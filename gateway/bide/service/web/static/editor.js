// The dialog that explains a query as it is typed, and tries, adds, revises or removes it.

import * as api from "./api.js";
import { confirmRemoval } from "./confirm.js";
import { button, byId, element, fill } from "./dom.js";
import { examplesFor } from "./examples.js";
import { showNotice, wordsOf } from "./notice.js";
import { previewOf } from "./preview.js";
import { Trial } from "./trial.js";

const TYPING_PAUSE_MS = 400;
const USUAL_PAST = "7d";
// The status with which the gateway refuses to change a text that the reader has not seen.
const REVISED_MEANWHILE = 412;

const dialog = byId("editor");
const form = byId("editor-form");
const nameBox = byId("editor-name");
const textBox = byId("editor-text");
const pastMenu = byId("editor-past");
const removeButton = byId("editor-remove");

export class Editor {
  sources = [];
  #onChange;
  // The running query that is being edited; null for a new one.
  #query = null;
  #trial = new Trial();
  #isSending = false;
  #timer;
  // Answers may overtake each other. Only the one to the latest question is shown.
  #questions = 0;

  /** `onChange` gets the name of a query that is new, and otherwise null. */
  constructor(onChange) {
    this.#onChange = onChange;
    textBox.addEventListener("input", () => this.#explainAfter(TYPING_PAUSE_MS));
    textBox.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#save();
    });
    removeButton.addEventListener("click", () => this.#remove());
    byId("editor-preview").addEventListener("click", () => this.#preview());
    byId("editor-try").addEventListener("click", () => this.#try());
    dialog.addEventListener("close", () => dialog.open || this.#dropQuestions());
    byId("editor-cancel").addEventListener("click", () => dialog.close());
  }

  open(query) {
    this.#query = query;
    pastMenu.value = USUAL_PAST;
    fill(byId("editor-past-label"), query ? "Past to try it on" : "Past to fill in");
    nameBox.value = query?.name ?? "";
    textBox.value = query?.text ?? "";
    fill(byId("editor-title"), query ? `Edit ${query.name}` : "New query");
    fill(byId("editor-save"), query ? "Revise" : "Add");
    byId("editor-filed").hidden = !query?.file_text;
    byId("editor-naming").hidden = byId("editor-examples").hidden = query !== null;
    removeButton.hidden = query === null;
    byId("editor-examples").replaceChildren(
      ...examplesFor(this.sources).map(([title, text]) =>
        button("button", () => this.#tryOut(text), title),
      ),
    );
    showVerdict([], []);
    dialog.showModal();
    (query ? textBox : nameBox).focus();
    this.#explainAfter(0);
  }

  #tryOut(text) {
    textBox.value = text;
    this.#explainAfter(0);
  }

  #explainAfter(pauseMs) {
    const question = this.#dropQuestions();
    this.#timer = setTimeout(async () => {
      if (!textBox.value.trim()) return showVerdict([], []);
      try {
        const { sentences, warnings } = await api.explain(this.#query?.name, textBox.value);
        if (question === this.#questions) showVerdict(sentences, warnings);
      } catch (error) {
        if (!(error instanceof api.ApiError)) throw error;
        if (question === this.#questions) showError(error.problem);
      }
    }, pauseMs);
  }

  async #preview() {
    if (!textBox.reportValidity()) return;
    const question = this.#dropQuestions();
    try {
      const preview = await api.preview(this.#query?.name, textBox.value);
      if (question === this.#questions) fill(byId("editor-verdict"), ...previewOf(preview));
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      if (question === this.#questions) showError(error.problem);
    }
  }

  async #try() {
    if (!textBox.reportValidity()) return;
    const question = this.#dropQuestions();
    try {
      await this.#trial.run(byId("editor-verdict"), textBox.value, pastMenu.value || USUAL_PAST);
      if (question === this.#questions) pastMenu.scrollIntoView();
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      if (question === this.#questions) showError(error.problem);
    }
  }

  #dropQuestions() {
    clearTimeout(this.#timer);
    this.#trial.stop();
    return ++this.#questions;
  }

  #save() {
    const name = this.#query?.name ?? nameBox.value.trim();
    const [text, since] = [textBox.value, pastMenu.value || undefined];
    if (this.#query) this.#send(`Revised ${name}.`, () => api.revise(name, text, this.#query.text));
    else this.#send(`Added ${name}.`, () => api.add(name, text, since));
  }

  async #remove() {
    const { name, text } = this.#query;
    if (!(await confirmRemoval(this.#query))) return;
    await this.#send(`Removed ${name}. Its results stay in the store.`, () => api.remove(name, text));
    // The button that opened the dialog is going, and would take the focus with it.
    if (!dialog.open) byId("new-query").focus();
  }

  /** Someone else has revised the query. Nothing is overwritten until the reader has seen how. */
  async #showNewer() {
    const newer = await api.query(this.#query.name).catch(() => this.#query);
    const goOnFrom = (text) => {
      this.#query = newer;
      this.#tryOut(text);
      textBox.focus();
    };
    fill(
      byId("editor-verdict"),
      element("p.problem", `${newer.name} has been revised elsewhere, so nothing was changed here.`),
      element("pre", newer.text),
      element(
        "div.examples",
        button("button", () => goOnFrom(newer.text), "Edit this newer text"),
        button("button", () => goOnFrom(textBox.value), "Go on with mine"),
      ),
    );
  }

  async #send(outcome, change) {
    if (this.#isSending) return;
    this.#isSending = true;
    this.#dropQuestions();
    try {
      const answer = await change();
      dialog.close();
      const isUnmet = answer.control?.state === "unmet";
      showNotice(isUnmet ? `${outcome} Its policy is not met: see its card.` : outcome, answer);
      this.#onChange(this.#query ? null : answer.query.name);
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      if (error.status === REVISED_MEANWHILE) return await this.#showNewer();
      showError(error.problem);
      moveCaretTo(error.problem);
    } finally {
      this.#isSending = false;
    }
  }
}

function showVerdict(sentences, warnings) {
  textBox.ariaInvalid = "false";
  const explanation = sentences.length
    ? element("ul", ...sentences.map((each) => element("li", each)))
    : element("p.quiet", "What the query will do shows here as you type.");
  const banners = warnings.map((each) => element("div.banner", wordsOf(each), pointerAt(each)));
  fill(byId("editor-verdict"), ...banners, explanation);
}

function showError(problem) {
  textBox.ariaInvalid = String("line" in problem);
  const place = problem.line && element("b", `Line ${problem.line}, column ${problem.column}. `);
  fill(byId("editor-verdict"), element("p.problem", place, wordsOf(problem)), pointerAt(problem));
}

/** The wrong word, and what stands on either side of it in the whole text. */
function splitAt({ line, column }) {
  const lines = textBox.value.split("\n");
  // The gateway counts characters, where a string's index counts UTF-16 units.
  const head = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
  const before = [...lines.slice(0, line - 1), head].join("\n");
  const rest = textBox.value.slice(before.length);
  const [word] = rest.match(/^('[^'\n]*'|[\p{L}\p{N}_]+|.?)/u);
  return [before, word, rest.slice(word.length)];
}

function pointerAt(problem) {
  if (!problem.line) return null;
  const [before, word, after] = splitAt(problem);
  const mark = element("mark", word || " ");
  return element("pre", before.split("\n").at(-1), mark, after.split("\n")[0]);
}

function moveCaretTo(problem) {
  if (!problem.line) return;
  const [before, word] = splitAt(problem);
  textBox.focus();
  textBox.setSelectionRange(before.length, before.length + word.length);
}
