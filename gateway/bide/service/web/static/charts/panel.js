// One expression of a query: its plot, and a legend that reads out its results.

import { KeyedList, button, element, fill } from "../dom.js";
import * as format from "../format.js";
import { coloursOf } from "./colours.js";
import { Lanes } from "./lanes.js";
import { Lines } from "./lines.js";
import { Plot } from "./plot.js";

const MAX_LEGEND_ROWS = 300;

/** The panels of one query. A group that the reader picks in one stands out in all. */
export class Panels {
  element = element("div.panels");
  #view = null;
  #picked = new Set();
  #panels;

  /** Without `onMove`, the plots neither zoom nor pan. */
  constructor(onMove = null) {
    this.#panels = new KeyedList(this.element, () => new Panel((at) => this.#toggle(at), onMove));
  }

  /** With `isChosen`, the reader has chosen the range, so it is drawn even if it is empty. */
  show(view) {
    const { outputs, tracks } = (this.#view = view);
    this.#panels.arrange(outputs.map((output) => output.name)).forEach((panel, at) => {
      const output = outputs[at];
      panel.show({ ...view, output, tracks: tracks.of(output.name), picked: this.#picked });
    });
  }

  destroy() {
    this.#panels.arrange([]);
  }

  #toggle(group) {
    if (!this.#picked.delete(group)) this.#picked.add(group);
    this.show(this.#view);
  }
}

class Panel {
  #view = null;
  #drawing = null;
  #colours = new Map();
  #pointedMs = null;
  #reachMs = 0;
  #title = element("h4");
  #when = element("span.when");
  #waiting = element("p.waiting");
  #legend = element("div.legend");
  #rows;
  #plot;

  constructor(onPick, onMove) {
    this.#rows = new KeyedList(this.#legend, (group) => ({
      element: group ? button("button.entry", () => onPick(group)) : element("div.entry"),
    }));
    this.#plot = new Plot((timeMs, reachMs) => {
      [this.#pointedMs, this.#reachMs] = [timeMs, reachMs];
      this.#readOut();
    }, onMove);
    const head = element("figcaption", this.#title, this.#when);
    const stage = element("div.stage", this.#plot.element, this.#waiting);
    this.element = element("figure.panel", head, stage, this.#legend);
  }

  show(view) {
    this.#view = view;
    const { kind, output, tracks, range, picked, isChosen, revisionsMs } = view;
    fill(this.#title, output.name, output.unit && element("span.quiet", ` ${output.unit}`));
    fill(this.#waiting, absenceIn(view));
    this.#plot.element.hidden = tracks.length === 0 && !isChosen;
    this.#plot.element.ariaLabel = `Chart of ${output.name}. The arrow keys read its results.`;
    const isTruth = tracks.length > 0 && (kind !== "select" || tracks.some(holdsTruth));
    this.#colours = isTruth ? new Map() : coloursOf(tracks, picked);
    this.#drawing = isTruth ? new Lanes(view) : new Lines(tracks, this.#colours, range);
    if (!this.#plot.element.hidden) this.#plot.show(this.#drawing, range, revisionsMs);
    this.#readOut();
  }

  destroy() {
    this.#plot.destroy();
  }

  /** A window that all the values share is named once, above the plot. Otherwise each has its own. */
  #readOut() {
    const { tracks, range, kind } = this.#view;
    const isPointing = this.#pointedMs !== null;
    const readings = tracks.slice(0, MAX_LEGEND_ROWS).map((track) => {
      const point = isPointing
        ? this.#drawing.pointAt(track, this.#pointedMs, this.#reachMs)
        : track.lastIn(range);
      return { track, point, bounds: point && boundsOf(point, track, kind) };
    });
    const found = readings.filter(({ point }) => point);
    const isShared = found.every(({ bounds }) => String(bounds) === String(found[0].bounds));
    const shared = isShared ? (found[0]?.bounds ?? null) : null;
    fill(this.#when, shared && timeOf(shared));
    this.#plot.shade(isPointing && shared?.[1] ? shared : null);
    // Read aloud only what the reader asked for, and not every live update.
    this.#legend.ariaLive = this.#when.ariaLive = isPointing ? "polite" : "off";
    this.#rows.arrange(readings.map(({ track }) => track.group)).forEach(({ element: row }, at) => {
      const { track, point, bounds } = readings[at];
      this.#fillRow(row, track, point, !isShared && bounds && timeOf(bounds));
    });
  }

  #fillRow(row, track, point, time) {
    const isTruth = this.#drawing instanceof Lanes;
    const swatch = element("span.swatch");
    const tone = isTruth ? toneOf(point) : (this.#colours.get(track) ?? "faint");
    swatch.style.color = `var(--${tone})`;
    if (track.group) row.ariaPressed = String(this.#view.picked.has(track.group));
    row.classList.toggle("earlier", point?.isEarlier ?? false);
    const detail = element("span.detail", point && detailOf(point, this.#view.kind));
    fill(
      row,
      swatch,
      element("bdi.group", track.label || "all sources"),
      element("span.about", time && element("span.when", time), detail),
      point?.isEarlier && element("span.badge", "earlier text"),
      element("span.value", ...valueOf(point, isTruth)),
    );
  }
}

const holdsTruth = (track) => track.points.some((point) => typeof point.value === "boolean");
const toneOf = (point) =>
  (!point?.isEarlier && { true: "raised", false: "calm" }[point?.value]) || "faint";

function absenceIn({ kind, tracks, range, isChosen, isLoading }) {
  const reaches = (point) => point && (kind === "threshold" || point.endMs > range[0]);
  if (tracks.some((track) => reaches(track.lastIn(range)))) return "";
  if (isLoading) return "Reading the store…";
  if (kind === "pattern") return "No match in this time.";
  return isChosen ? "No result in this time." : "Waiting for a result.";
}

/** A threshold's result holds until the next one, and has no end while there is none. */
function boundsOf(point, track, kind) {
  if (kind !== "threshold" || point.merged) return [point.startMs, point.endMs];
  return [point.endMs, track.points[track.indexAt(point.endMs + 1)]?.endMs ?? null];
}

const timeOf = ([startMs, endMs]) =>
  endMs === null ? `since ${format.moment(startMs)}` : format.stretch(startMs, endMs);

function valueOf(point, isTruth) {
  if (!point) return ["–"];
  const { value, margin } = point;
  if (value === null) return [element("span.quiet", isTruth ? "unknown" : "no value")];
  if (isTruth) return [String(value)];
  const spread = margin !== null && element("span.quiet", ` ± ${format.margin(margin)}`);
  return [format.measured(value, margin), spread];
}

function detailOf(point, kind) {
  if (point.merged) return mergedDetailOf(point);
  if (kind === "threshold" || kind === "pattern") return kind === "pattern" && "matched";
  const { used, expected, rejected } = point;
  const remarks = [
    `${format.count(used)} of ${format.count(expected)} used`,
    rejected > 0 && `${format.count(rejected)} rejected`,
    point.closed_by === "deadline" && "deadline",
    point.revision > 0 && "revised",
    ...point.flags.map(format.words),
  ];
  return remarks.filter(Boolean).join(" · ");
}

function mergedDetailOf({ merged, value, mean, low, high }) {
  if (merged === 1) return "one result";
  const results = `${format.count(merged)} results`;
  if (typeof value === "boolean") return `true in ${format.count(mean * merged)} of ${results}`;
  return `mean of ${results}, from ${format.number(low)} to ${format.number(high)}`;
}
