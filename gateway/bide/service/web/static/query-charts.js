// Keeps a running query's charts supplied: from the store when the span changes, and then with news.

import * as api from "./api.js";
import { Panels } from "./charts/panel.js";
import { LATEST_WINDOWS, MAX_RESULTS, Tracks, latestRange } from "./charts/tracks.js";
import { element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";

// Room for groups that the count of sources does not foretell, and for one that chatters.
const MIN_RESULTS = 3000;
// A threshold gives a result only when it changes, and each change is worth keeping.
const POINTS = { threshold: 5000, other: 800 };
// With more lines, a span of days is asked for by the hour, which the gateway has summed up already.
const MAX_FINE_LINES = 20;
// A thinned chart cannot take in late results, so it is read again this often.
const THINNED_LIFE_MS = 5 * format.MINUTE_MS;
const RETRY_MS = 5 * format.SECOND_MS;

export class QueryCharts {
  #span;
  #panels;
  #note = element("p.chart-note.quiet");
  #revisions = element("div.revisions");
  #query = null;
  #groups = 1;
  #tracks = null;
  // The text and span that were last asked for, and when that answer is out of date.
  #askedFor = null;
  #staleMs = 0;
  // While an answer is awaited: the way to abort it, and the news that has come meanwhile.
  #loading = null;

  constructor(span) {
    this.#span = span;
    this.#panels = new Panels((range) => span.moveTo(range));
    this.element = element("div", this.#panels.element, this.#note, this.#revisions);
  }

  show(query, fleetSize, news) {
    const before = this.#query;
    this.#query = query;
    this.#groups = query.group_by.length ? fleetSize : 1;
    if (!before || identityOf(before) !== identityOf(query)) {
      this.#panels.destroy();
      this.#tracks = new Tracks(query);
    }
    // The results of a backfill are not among the news.
    const hasNewPast = before?.backfill?.results !== query.backfill?.results;
    if (!news.complete || hasNewPast) this.#staleMs = 0;
    const untilMs = this.#span.range?.[1] ?? Infinity;
    const isWanted = (result) => untilMs >= this.#span.nowMs || Date.parse(result.start) < untilMs;
    const results = news.results.filter((each) => each.query === query.name && isWanted(each));
    this.#tracks.add(results);
    this.#loading?.news.push(results);
    this.follow();
  }

  /** Draws what it has at once. It does not wait for the store, so a long span delays nothing. */
  follow() {
    if (this.#query.suspended) return;
    const wanted = `${this.#span.key} ${identityOf(this.#query)}`;
    const isStale = !this.#loading && Date.now() >= this.#staleMs;
    if (!this.#span.isMoving && (wanted !== this.#askedFor || isStale)) {
      this.#askedFor = wanted;
      this.#load();
    }
    this.#draw();
  }

  destroy() {
    this.#loading?.aborter.abort();
    this.#panels.destroy();
  }

  async #load() {
    this.#loading?.aborter.abort();
    const loading = (this.#loading = { aborter: new AbortController(), news: [] });
    const { signal } = loading.aborter;
    const query = this.#query;
    this.#staleMs = Infinity;
    try {
      const chart = await this.#fetch(signal);
      if (signal.aborted || identityOf(query) !== identityOf(this.#query)) return;
      this.#tracks = new Tracks(query);
      this.#tracks.addChart(chart);
      this.#tracks.add(loading.news.flat());
      if (chart.bucket_ms) this.#staleMs = Math.min(this.#staleMs, Date.now() + THINNED_LIFE_MS);
      fill(this.#note, thinningOf(chart));
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      if (signal.aborted) return;
      this.#staleMs = Date.now() + RETRY_MS;
      fill(this.#note, `The chart may be incomplete. ${wordsOf(error.problem)}.`);
    }
    this.#loading = null;
    this.#draw();
  }

  async #fetch(signal) {
    const { name, outputs } = this.#query;
    if (this.#span.range) {
      const [from, to] = this.#span.range.map((timeMs) => new Date(timeMs).toISOString());
      return api.chart(name, { from, to, points: this.#points() }, signal);
    }
    const needed = Math.max(MIN_RESULTS, LATEST_WINDOWS * outputs.length * this.#groups);
    const results = await api.results(name, { count: Math.min(MAX_RESULTS, needed) }, signal);
    return { results, neighbours: [] };
  }

  #points() {
    const { kind, outputs } = this.#query;
    if (kind === "threshold") return POINTS.threshold;
    const [fromMs, toMs] = this.#span.range;
    const hours = Math.floor((toMs - fromMs) / format.HOUR_MS);
    const isHeavy = hours >= 48 && outputs.length * this.#groups > MAX_FINE_LINES;
    // The gateway keeps two points for the ends of the span.
    return isHeavy ? Math.min(POINTS.other, hours + 2) : POINTS.other;
  }

  #draw() {
    const { kind, outputs, text, earlier = [] } = this.#query;
    const { nowMs, range: chosen, isMoving } = this.#span;
    const tracks = this.#tracks;
    const all = outputs.flatMap((output) => tracks.of(output.name));
    const range = chosen ?? latestRange(all, kind, nowMs);
    const isLoading = this.#loading !== null || isMoving;
    if (!isLoading) tracks.forgetBefore(range[0]);
    const revisions = earlier.filter((each, at) => each.text !== (earlier[at + 1]?.text ?? text));
    const revisionsMs = revisions.map((each) => each.replaced_ms);
    const isChosen = chosen !== null;
    this.element.ariaBusy = String(isLoading);
    this.#panels.show({ kind, outputs, tracks, range, nowMs, revisionsMs, isChosen, isLoading });
    const shown = revisions.filter((each) => each.replaced_ms > range[0]);
    fill(this.#revisions, ...shown.map(revisionOf));
  }
}

/** Differs after a revision, after the name has been reused, and once the plug-in is gone. */
const identityOf = ({ text, earlier, suspended }) => JSON.stringify([text, earlier, suspended]);

const thinningOf = ({ bucket_ms: bucketMs }) =>
  bucketMs > 0 && `Each point sums up ${format.period(bucketMs)}. Zoom in for single results.`;

function revisionOf({ text, replaced_ms: replacedMs }) {
  const when = `Until ${format.moment(replacedMs)}, this query had an earlier text`;
  return element("p.quiet", ...(text ? [`${when}: `, element("code", text)] : [`${when}.`]));
}
