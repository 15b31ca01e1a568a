// One query: its text, what the reader should know of it, its sources, and its charts.

import { button, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";
import { Offer } from "./offer.js";
import { POLICY_STATES, Plan } from "./plan.js";
import { QueryCharts } from "./query-charts.js";

export class QueryCard {
  charts;
  #query = null;
  #badge = element("span.badge");
  #text = element("code.query-text");
  #notes = element("div.query-notes");
  #policy = element("span.badge.policy");
  #plan;
  #offer;

  constructor(name, span, onEdit, onChange) {
    const edit = button("button", () => onEdit(this.#query), "Edit");
    edit.ariaLabel = `Edit ${name}`;
    this.charts = new QueryCharts(span);
    this.#plan = new Plan(onChange);
    this.#offer = new Offer(onChange);
    const title = [element("h3", name), this.#badge, this.#policy];
    const head = element("header", ...title, this.#text, edit);
    const parts = [head, this.#notes, this.#offer.element, this.#plan.element, this.charts.element];
    this.element = element("article.card.query", ...parts);
    this.element.ariaLabel = name;
  }

  /** `control` is undefined for a query with no policy. `sources` has those it names, by name. */
  show(query, control, sources) {
    this.#query = query;
    fill(this.#text, query.text);
    fill(this.#badge, query.suspended ? "not running" : originOf(query));
    fill(this.#notes, ...notesOn(query), query.backfill && progressOf(query.backfill));
    this.#policy.dataset.state = control?.state ?? "";
    fill(this.#policy, control && POLICY_STATES[control.state]);
    this.#offer.show(query, control);
    this.#plan.element.hidden = !control;
    if (control) this.#plan.show(control, sources);
  }

  destroy() {
    this.charts.destroy();
  }
}

function originOf({ text, file_text: fileText }) {
  if (fileText === null) return "";
  return fileText === text ? "from the file" : "changed until the next start";
}

/** A warning, or a node that lacks the rule, stands out from the rule's usual delay. */
function notesOn({ delay, warnings = [] }) {
  const [usual, ...awaited] = delay?.sentences ?? [];
  const problems = [...warnings.map(wordsOf), ...(awaited.length ? [awaited.join(" ")] : [])];
  return [...problems.map((words) => element("p.banner", words)), usual && element("p.quiet", usual)];
}

function progressOf({ state, from_ms: fromMs, to_ms: toMs, done_ms: doneMs, error, notes }) {
  if (state === "failed") return element("p.banner", `Its past could not be filled: ${error}.`);
  if (state === "done") return notes.length > 0 && element("p.quiet", notes.join(" "));
  const bar = element("progress");
  bar.value = (doneMs - fromMs) / Math.max(1, toMs - fromMs);
  bar.ariaLabel = "Filling its past";
  return element("p.quiet", `Filling its past: ${format.percent(bar.value)} `, bar);
}
