// A chart of each field of one source: the mean as a line, in the band of its lows and highs.

import * as api from "./api.js";
import { Plot, axisStyle, colour } from "./charts/plot.js";
import { KeyedList, byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";
import * as words from "./source-words.js";

const POINTS = 500;
// The store is read less often than the page is refreshed.
const RELOAD_MS = 15_000;
const BAND_OPACITY = 0.25;

export class SourceCharts {
  #charts = new KeyedList(byId("source-charts"), (field) => new FieldChart(field));
  #name = null;
  #fields = [];
  #askedMs = 0;

  constructor() {
    byId("source-span").addEventListener("change", () => this.#load());
  }

  /** Does not wait for the readings, so that a long span holds up nothing else. */
  show(name, fields) {
    this.#fields = fields;
    if (name === this.#name && Date.now() - this.#askedMs < RELOAD_MS) return;
    if (name !== this.#name) {
      this.#charts.arrange([]);
      fill(byId("source-chart-note"), "Reading the store…");
    }
    this.#name = name;
    this.#load();
  }

  async #load() {
    const [source, from] = [this.#name, byId("source-span").value];
    const isWanted = () => source === this.#name && from === byId("source-span").value;
    this.#askedMs = Date.now();
    try {
      const chart = await api.readings({ source, from, points: POINTS });
      if (!isWanted()) return;
      const series = chart.series.filter((each) => each.mean.length > 0);
      series.sort((a, b) => this.#fields.indexOf(a.name) - this.#fields.indexOf(b.name));
      this.#charts
        .arrange(series.map((each) => each.name))
        .forEach((part, at) => part.show(series[at], chart.to_ms));
      const none = series.length === 0 && "It has no usable reading in this time.";
      fill(byId("source-chart-note"), none, ...chart.notes.map((note) => ` ${note}`));
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      if (isWanted()) fill(byId("source-chart-note"), wordsOf(error.problem));
    }
  }
}

class FieldChart {
  #plot = new Plot((timeMs) => this.#pointAt(timeMs));
  #readout = element("span.quiet");
  #series = null;

  constructor(field) {
    this.#plot.element.ariaLabel = `Readings of ${field}`;
    const caption = element("figcaption", element("bdi", field), this.#readout);
    this.element = element("figure.card", caption, this.#plot.element);
  }

  show(series, untilMs) {
    this.#series = series;
    const fromMs = Math.min(series.start_ms[0], untilMs - format.MINUTE_MS);
    this.#plot.show(new Readings(series), [fromMs, untilMs]);
    this.#pointAt(null);
  }

  destroy() {
    this.#plot.destroy();
  }

  #pointAt(timeMs) {
    const { end_ms: times, mean, low, high, unit } = this.#series;
    if (timeMs === null) {
      const [least, most] = [Math.min(...low), Math.max(...high)];
      fill(this.#readout, least < most && `${format.number(least)} to `, words.value(most, unit));
      return;
    }
    const distances = times.map((each) => Math.abs(each - timeMs));
    const at = distances.indexOf(Math.min(...distances));
    fill(this.#readout, `${words.value(mean[at], unit)} at ${format.moment(times[at])}`);
  }
}

/** A drawing for a Plot. */
class Readings {
  height = 160;
  layout = "readings";
  #runs = [];

  constructor({ end_ms: times, mean, low, high, gaps }) {
    times.forEach((timeMs, at) => {
      const isBroken = gaps.some(([fromMs, toMs]) => fromMs >= times[at - 1] && toMs <= timeMs);
      if (at === 0 || isBroken) this.#runs.push([]);
      this.#runs.at(-1).push({ timeMs, mean: mean[at], low: low[at], high: high[at] });
    });
    // A null after each run breaks the line.
    const points = this.#runs.flatMap((run) => [...run, { timeMs: run.at(-1).timeMs, mean: null }]);
    this.data = [points.map((point) => point.timeMs), points.map((point) => point.mean)];
    this.stops = times;
    this.extent = uPlot.rangeNum(Math.min(...low), Math.max(...high), 0.1, true);
  }

  axis() {
    return { ...axisStyle(), space: 30, size: 56, values: (chart, ticks) => ticks.map(format.number) };
  }

  series() {
    return [{ stroke: colour("series-0"), width: 1.6, points: { show: false } }];
  }

  paint({ context, x, y, pixel }) {
    context.fillStyle = colour("series-0");
    for (const run of this.#runs) {
      context.beginPath();
      if (run.length === 1) {
        context.arc(x(run[0].timeMs), y(run[0].mean), 2.5 * pixel, 0, 2 * Math.PI);
      } else {
        for (const { timeMs, high } of run) context.lineTo(x(timeMs), y(high));
        for (const { timeMs, low } of run.toReversed()) context.lineTo(x(timeMs), y(low));
      }
      context.globalAlpha = run.length === 1 ? 1 : BAND_OPACITY;
      context.fill();
    }
  }
}
