// One query: its text, its sources if it has a policy, and a panel for each selected expression.

import * as api from "./api.js";
import { Panel } from "./charts/panel.js";
import { LATEST_WINDOWS, MAX_RESULTS, Tracks, timeRange } from "./charts/tracks.js";
import { KeyedList, button, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";
import { Offer } from "./offer.js";
import { POLICY_STATES, Plan } from "./plan.js";

// Room for groups that the count of sources does not foretell, and for one that chatters.
const MIN_RESULTS = 3000;

export class QueryCard {
  #query = null;
  #tracks = new Tracks();
  // What `#tracks` was loaded for: a text and a span.
  #loadedFor = null;
  #nowMs = 0;
  #spanMs = 0;
  // The groups that the reader has singled out, in all panels alike.
  #picked = new Set();
  #badge = element("span.badge");
  #text = element("code.query-text");
  #note = element("p.quiet");
  #ruleNotes = element("div.rule-notes");
  #policy = element("span.badge.policy");
  #panels;
  #plan;
  #offer;

  constructor(name, onEdit, onChange) {
    const edit = button("button", () => onEdit(this.#query), "Edit");
    edit.ariaLabel = `Edit ${name}`;
    const panels = element("div.panels");
    this.#panels = new KeyedList(panels, () => new Panel((group) => this.#toggle(group)));
    this.#plan = new Plan(onChange);
    this.#offer = new Offer(name, onChange);
    const title = [element("h3", name), this.#badge, this.#policy];
    const head = element("header", ...title, this.#text, edit);
    const notes = [this.#ruleNotes, this.#offer.element, this.#plan.element];
    const parts = [head, ...notes, panels, this.#note];
    this.element = element("article.card.query", ...parts);
    this.element.ariaLabel = name;
  }

  /** A `spanMs` of 0 shows the latest windows, however long they are. */
  async show(query, status, news, spanMs) {
    if (query.text !== this.#query?.text) this.#picked.clear();
    this.#query = query;
    this.#nowMs = Date.parse(status.now);
    this.#spanMs = spanMs;
    fill(this.#text, query.text);
    fill(this.#badge, originOf(query));
    this.#showRule(query);
    const wanted = `${spanMs} ${query.text}`;
    if (news.complete && wanted === this.#loadedFor) {
      this.#tracks.add(news.results.filter((result) => result.query === query.name));
    } else if (await this.#load(query.group_by.length ? status.fleet.count : 1)) {
      this.#loadedFor = wanted;
    }
    this.#draw();
  }

  /** `control` is undefined for a query with no policy. `sources` is the fleet, by name. */
  showControl(control, sources) {
    this.#policy.dataset.state = control?.state ?? "";
    fill(this.#policy, control && POLICY_STATES[control.state]);
    this.#offer.show(control);
    this.#plan.element.hidden = !control;
    if (control) this.#plan.show(control, sources);
  }

  destroy() {
    this.#panels.arrange([]);
  }

  /** A warning, or a node that lacks the rule, stands out from the rule's usual delay. */
  #showRule({ delay, warnings = [] }) {
    const [usual, ...awaited] = delay?.sentences ?? [];
    const problems = [...warnings.map(wordsOf), ...(awaited.length ? [awaited.join(" ")] : [])];
    const banners = problems.map((words) => element("p.banner", words));
    fill(this.#ruleNotes, ...banners, usual && element("p.quiet", usual));
  }

  async #load(groups) {
    const { name, kind, outputs } = this.#query;
    const latest = Math.max(MIN_RESULTS, LATEST_WINDOWS * outputs.length * groups);
    const count = this.#spanMs ? MAX_RESULTS : Math.min(MAX_RESULTS, latest);
    // A threshold's state may date from long before the span.
    const sinceMs = this.#spanMs && kind !== "threshold" ? this.#nowMs - this.#spanMs : 0;
    try {
      const results = await api.results(name, { count, since_ms: Math.max(0, sinceMs) });
      this.#tracks = new Tracks();
      this.#tracks.add(results);
      const isCut = this.#spanMs > 0 && results.length === MAX_RESULTS;
      fill(this.#note, isCut && `Only the newest ${format.count(count)} results are drawn.`);
      return true;
    } catch (error) {
      // Someone has just removed the query; the next status takes this card away.
      if (error.status === 404) return false;
      throw error;
    }
  }

  #toggle(group) {
    if (!this.#picked.delete(group)) this.#picked.add(group);
    this.#draw();
  }

  #draw() {
    const { kind, outputs } = this.#query;
    const byOutput = outputs.map((output) => this.#tracks.of(output.name));
    const range = timeRange(byOutput.flat(), kind, this.#nowMs, this.#spanMs);
    this.#tracks.forgetBefore(range[0]);
    this.#panels.arrange(outputs.map((output) => output.name)).forEach((panel, at) => {
      const tracks = byOutput[at];
      panel.show({ kind, output: outputs[at], tracks, range, picked: this.#picked });
    });
  }
}

function originOf({ text, file_text: fileText }) {
  if (fileText === null) return "";
  return fileText === text ? "from the file" : "changed until the next start";
}
