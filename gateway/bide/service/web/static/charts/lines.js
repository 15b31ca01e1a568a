// Draws numbers: a line through the ends of the windows, in the band of its margin or its peaks.

import * as format from "../format.js";
import { axisStyle, colour } from "./plot.js";
import { addedBy, stopsOf } from "./tracks.js";

const HEIGHT = 200;
const MAX_FAINT_LINES = 60;
// More margins than this would hide each other.
const MAX_BANDS = 4;
const BAND_OPACITY = 0.25;
// Where no more windows than this fill the chart, a slope would suggest values that never were.
const MAX_LEVEL_WINDOWS = 8;
// A window that waits for readings has met a silence if it is so many times as long as is usual.
const SILENT_STRETCH = 5;

export class Lines {
  height = HEIGHT;
  layout = "lines";
  #lines;

  /** `colours` has the tracks that stand out. The rest are faint, and lie behind them. */
  constructor(tracks, colours, range) {
    const faint = tracks.filter((track) => !colours.has(track)).slice(0, MAX_FAINT_LINES);
    this.#lines = [...faint, ...colours.keys()].map((track) => {
      const showsMargins = colours.has(track) && colours.size <= MAX_BANDS;
      const points = track.around(range);
      return {
        runs: runsOf(points, range, showsMargins),
        empty: colours.has(track) ? points.filter((point) => point.value === null) : [],
        colour: colours.get(track) ?? "faint",
        width: colours.has(track) ? 1.6 : 1,
      };
    });
    this.stops = stopsOf([...colours.keys()], range);
    this.extent = extentOf(
      this.#lines.flatMap((line) => line.runs.flatMap((run) => inView(run, range))),
    );
  }

  /** The result whose window holds this time, or else one that ends within reach. */
  pointAt(track, timeMs, reachMs) {
    const at = track.indexAt(timeMs);
    const [before, point] = [track.points[at - 1], track.points[at]];
    if (point?.startMs <= timeMs) return point;
    return [before, point].find((each) => Math.abs(each?.endMs - timeMs) <= reachMs) ?? null;
  }

  axis() {
    const widthOf = (labels) => Math.max(3, ...labels.map((label) => label.length)) * 7 + 10;
    const label = (value) => (Math.abs(value) < 1e12 ? format.tick(value) : format.number(value));
    return {
      ...axisStyle(),
      space: 36,
      values: (chart, ticks) => ticks.map(label),
      size: (chart, labels) => widthOf(labels ?? []),
    };
  }

  paint(canvas) {
    const { context, x, y, pixel } = canvas;
    context.lineJoin = "round";
    for (const line of this.#lines) {
      context.fillStyle = context.strokeStyle = colour(line.colour);
      context.lineWidth = line.width * pixel;
      context.globalAlpha = BAND_OPACITY;
      for (const run of line.runs) paintBands(canvas, run);
      context.globalAlpha = 1;
      for (const run of line.runs) paintLine(canvas, run);
      // A window with no value leaves a mark on the floor, which tells it from no window at all.
      for (const { endMs } of line.empty) {
        context.fillRect(x(endMs) - pixel, y(this.extent[0]), 2 * pixel, -6 * pixel);
      }
    }
  }
}

/** The unbroken stretches of a line, each as a list of its corners. */
function runsOf(points, [fromMs, toMs], showsMargins) {
  const lengths = points.map((point, at) => point.endMs - addedBy(point, points[at - 1])[0]);
  const usualMs = lengths.toSorted((a, b) => a - b)[(lengths.length - 1) >> 1];
  const isLevel = usualMs * MAX_LEVEL_WINDOWS >= toMs - fromMs;
  const runs = [];
  points.forEach((point, at) => {
    if (point.value === null) return;
    const before = points[at - 1];
    const isMostlyEmpty = point.merged || point.used < point.expected / 2;
    const followsSilence = at > 0 && isMostlyEmpty && lengths[at] > SILENT_STRETCH * usualMs;
    if (followsSilence || !followsOn(before, point)) runs.push([]);
    const corner = cornerOf(point, showsMargins);
    const opening = { ...corner, timeMs: point.endMs - lengths[at] };
    if (isLevel && !followsSilence) runs.at(-1).push(opening);
    runs.at(-1).push(corner);
  });
  return runs;
}

function followsOn(before, point) {
  if (!before || before.value === null || before.isEarlier !== point.isEarlier) return false;
  return before.merged && point.merged ? !point.followsGap : point.startMs <= before.endMs;
}

function cornerOf({ endMs: timeMs, value, margin, merged, low, high, isEarlier }, showsMargins) {
  const marginBand = showsMargins && margin !== null ? [value - margin, value + margin] : null;
  const peaks = merged ? [low, high] : [value, value];
  return { timeMs, value, peaks, band: merged ? peaks : marginBand, isEarlier };
}

/** A corner outside the range counts if the line leads from it into the range. */
const inView = (run, [fromMs, toMs]) =>
  run.filter(
    (corner, at) =>
      (run[at + 1] ?? corner).timeMs > fromMs && (run[at - 1] ?? corner).timeMs <= toMs,
  );

function paintLine({ context, x, y, pixel }, run) {
  const [{ timeMs, value, isEarlier }] = run;
  context.setLineDash(isEarlier ? [3 * pixel, 4 * pixel] : []);
  context.beginPath();
  // A value between two gaps has no line to show it.
  if (run.length === 1) context.arc(x(timeMs), y(value), 2 * pixel, 0, 2 * Math.PI);
  else for (const corner of run) context.lineTo(x(corner.timeMs), y(corner.value));
  if (run.length === 1 && !isEarlier) context.fill();
  context.stroke();
}

function paintBands({ context, x, y, pixel }, run) {
  const stretches = [];
  run.forEach((corner, at) => {
    if (corner.band && !run[at - 1]?.band) stretches.push([]);
    if (corner.band) stretches.at(-1).push(corner);
  });
  for (const corners of stretches) {
    // A peak of one merged point must stay wide enough to see.
    const halfWidth = (corners.length === 1 ? 3 : 0.5) * pixel;
    context.beginPath();
    for (const [side, edge, ordered] of [[1, 1, corners], [-1, 0, corners.toReversed()]]) {
      for (const { timeMs, band } of ordered) {
        context.lineTo(x(timeMs) - side * halfWidth, y(band[edge]));
        context.lineTo(x(timeMs) + side * halfWidth, y(band[edge]));
      }
    }
    context.fill();
  }
}

/** Takes in every peak, and the margins too, but one wide margin may not flatten every line. */
function extentOf(corners) {
  let [low, high, bandLow, bandHigh] = [Infinity, -Infinity, Infinity, -Infinity];
  for (const { peaks, band } of corners) {
    const reach = band ?? peaks;
    [low, high] = [Math.min(low, peaks[0]), Math.max(high, peaks[1])];
    [bandLow, bandHigh] = [Math.min(bandLow, reach[0]), Math.max(bandHigh, reach[1])];
  }
  if (low > high) return [0, 1];
  const slack = high - low || Infinity;
  [low, high] = [Math.max(bandLow, low - slack), Math.min(bandHigh, high + slack)];
  const padding = Math.max((high - low) * 0.08, Math.abs(high) * 1e-9);
  return low === high ? uPlot.rangeNum(low, high, 0.1, true) : [low - padding, high + padding];
}
