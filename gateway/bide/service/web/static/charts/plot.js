// A uPlot with a time axis that follows its box and the colour scheme, and that keys can read.
// What is drawn on it comes from a drawing: see lines.js and lanes.js.

import { element } from "../dom.js";
import * as format from "../format.js";
import { isMidnight, zone } from "../zone.js";
import { Gestures, zoomed } from "./gestures.js";

const HALF_LABEL = 26;
const DARK = matchMedia("(prefers-color-scheme: dark)");

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function axisStyle() {
  return {
    stroke: colour("quiet"),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: colour("grid"), width: 1 },
    ticks: { show: false },
  };
}

export class Plot {
  element = element("div.plot");
  #cursor = element("div.cursor");
  #shade = element("div.shade");
  #chart = null;
  #drawing = null;
  #range = null;
  #revisionsMs = [];
  // What the chart was built for. Short of a change in this, new data is enough.
  #layout = null;
  #pointedMs = null;
  #onPoint;
  #onMove;
  #observer = new ResizeObserver(() => this.#chart?.setSize(this.#size()));

  /**
   * `onPoint` gets the time that the reader points at, or null when they stop, and by how much
   * they may have missed. `onMove`, if there is one, gets the range that they zoom or pan to.
   */
  constructor(onPoint, onMove = null) {
    this.#onPoint = onPoint;
    this.#onMove = onMove;
    this.element.tabIndex = 0;
    this.element.setAttribute("role", "group");
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    this.element.addEventListener("blur", () => this.#pointAt(null));
    new Gestures(this.element, {
      range: () => this.#range,
      area: () => this.#chart.over.getBoundingClientRect(),
      point: (timeMs, reachMs) => this.#pointAt(timeMs, reachMs),
      move: onMove,
    });
    this.#observer.observe(this.element);
  }

  show(drawing, range, revisionsMs = []) {
    this.#drawing = drawing;
    this.#range = range;
    this.#revisionsMs = revisionsMs;
    // A drawing that paints itself needs only the axes, and for those uPlot needs a series.
    const data = drawing.data ?? [range, [0, 0]];
    const layout = JSON.stringify([drawing.layout, DARK.matches, zone]);
    if (layout === this.#layout) {
      this.#chart.setData(data);
    } else {
      this.#layout = layout;
      this.#chart?.destroy();
      this.#chart = new uPlot(this.#options(), data, this.element);
      this.#chart.over.append(this.#shade, this.#cursor);
    }
    const isInView = this.#pointedMs >= range[0] && this.#pointedMs <= range[1];
    if (this.#pointedMs !== null && !isInView) this.#pointAt(null);
    this.#placeCursor();
  }

  /** Shades the window that is being read out, or none. */
  shade(bounds) {
    this.#place(this.#shade, bounds);
  }

  destroy() {
    this.#observer.disconnect();
    this.#chart?.destroy();
  }

  #size() {
    return { width: this.element.clientWidth, height: this.#drawing.height };
  }

  #options() {
    const timeAxis = { ...axisStyle(), grid: { show: false }, size: 26, space: 62 };
    return {
      ...this.#size(),
      ms: 1,
      tzDate: (timeMs) => uPlot.tzDate(new Date(timeMs), zone),
      padding: [8, 12, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { range: () => this.#range }, y: { range: () => this.#drawing.extent } },
      axes: [{ ...timeAxis, values: timeLabels }, this.#drawing.axis()],
      series: [{}, ...(this.#drawing.series?.() ?? [{ paths: () => null, points: { show: false } }])],
      hooks: { drawAxes: [(chart) => this.#paint(chart)] },
    };
  }

  /** Under uPlot's own lines, and in the canvas's pixels. */
  #paint(chart) {
    const { ctx: context, bbox: box } = chart;
    const x = (timeMs) => chart.valToPos(timeMs, "x", true);
    const y = (value) => chart.valToPos(value, "y", true);
    const pixel = uPlot.pxRatio;
    context.save();
    context.beginPath();
    // A little wider than the axis, or the newest point would be cut in half.
    context.rect(box.left, box.top, box.width + 4 * pixel, box.height);
    context.clip();
    this.#drawing.paint({ context, x, y, pixel });
    context.globalAlpha = 1;
    context.fillStyle = colour("caution");
    for (const timeMs of this.#revisionsMs) {
      context.fillRect(Math.round(x(timeMs)) - pixel, box.top, 2 * pixel, box.height);
    }
    context.restore();
  }

  #onKey(event) {
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    const [fromMs, toMs] = this.#range;
    const stops = this.#drawing.stops.filter((timeMs) => timeMs >= fromMs && timeMs <= toMs);
    const atMs = this.#pointedMs ?? Infinity;
    const read = (timeMs) => this.#pointAt(timeMs ?? null);
    const pan = (share) => this.#onMove(this.#range.map((at) => at + share * (toMs - fromMs)));
    const actions = {
      ArrowLeft: () => read(stops.findLast((timeMs) => timeMs < atMs) ?? stops[0]),
      ArrowRight: () => read(stops.find((timeMs) => timeMs > atMs) ?? stops.at(-1)),
      Home: () => read(stops[0]),
      End: () => read(stops.at(-1)),
      Escape: () => read(null),
      ...(this.#onMove && {
        "+": () => this.#onMove(zoomed(this.#range, 0.5, this.#pointedMs ?? undefined)),
        "-": () => this.#onMove(zoomed(this.#range, 2)),
        ",": () => pan(-0.5),
        ".": () => pan(0.5),
      }),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }

  #pointAt(timeMs, reachMs = 0) {
    this.#pointedMs = timeMs;
    this.#placeCursor();
    this.#onPoint(timeMs, reachMs);
  }

  #placeCursor() {
    this.#place(this.#cursor, this.#pointedMs === null ? null : [this.#pointedMs, this.#pointedMs]);
  }

  #place(overlay, bounds) {
    overlay.hidden = !bounds;
    if (!bounds) return;
    const [fromMs, toMs] = this.#range;
    const shareAt = (timeMs) => Math.max(0, Math.min(1, (timeMs - fromMs) / (toMs - fromMs)));
    const [left, right] = bounds.map(shareAt);
    overlay.style.left = `${100 * left}%`;
    overlay.style.width = `${100 * (right - left)}%`;
  }
}

function timeLabels(chart, ticks, axis, space, stepMs) {
  return ticks.map((timeMs) => {
    const isCutOff = chart.valToPos(timeMs, "x", true) / uPlot.pxRatio > chart.width - HALF_LABEL;
    if (isCutOff) return "";
    if (stepMs < format.SECOND_MS && timeMs % format.SECOND_MS) return "";
    if (stepMs < format.MINUTE_MS) return format.second(timeMs);
    if (stepMs >= 28 * format.DAY_MS) return format.month(timeMs + format.DAY_MS);
    // Past a change of the clocks, uPlot's ticks for days may be an hour off midnight.
    if (stepMs >= format.DAY_MS) return format.day(timeMs + 2 * format.HOUR_MS);
    return isMidnight(timeMs) ? format.day(timeMs) : format.minute(timeMs);
  });
}
