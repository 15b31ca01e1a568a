// Draws truth: a lane for each group, in which true, false and unknown differ in shape and colour.

import { axisStyle, colour } from "./plot.js";
import { addedBy, stopsOf } from "./tracks.js";

const MAX_LANES = 12;
const LANE_HEIGHT = 30;
const AXIS_HEIGHT = 36;
const LABEL_CHARACTERS = 14;
const EARLIER_OPACITY = 0.35;

// A colour, and a share of the lane's height.
const LOOKS = new Map([
  [true, ["raised", 0.66]],
  [false, ["calm", 0.14]],
  [null, ["faint", 0.36]],
]);

export class Lanes {
  #view;
  #tracks;

  constructor(view) {
    const { tracks, picked, range } = view;
    const chosen = tracks.filter((track) => picked.has(track.group));
    this.#view = view;
    this.#tracks = (chosen.length ? chosen : mostRecentlyTrue(tracks)).slice(0, MAX_LANES);
    this.layout = ["lanes", ...this.#tracks.map((track) => track.group)];
    this.height = this.#tracks.length * LANE_HEIGHT + AXIS_HEIGHT;
    this.extent = [-this.#tracks.length, 0];
    this.stops = stopsOf(this.#tracks, range);
  }

  /** The nearest true result within reach, since an alarm may be narrower than a finger. */
  pointAt(track, timeMs, reachMs) {
    const [first, last] = [timeMs - reachMs, timeMs + reachMs].map((at) => track.indexAt(at));
    const near = [];
    for (let at = Math.max(0, first - 1); at <= last && at < track.points.length; at++) {
      const [fromMs, toMs] = this.#stretch(track.points, at);
      const missMs = Math.max(0, fromMs - timeMs, timeMs - toMs);
      if (missMs <= reachMs) near.push({ point: track.points[at], missMs });
    }
    // Where two stretches meet, the time belongs to the result that ends at it.
    const ending = near.find(({ point }) => point.endMs === timeMs);
    near.sort((a, b) => !a.point.value - !b.point.value || a.missMs - b.missMs);
    return ((reachMs === 0 && ending) || near[0])?.point ?? null;
  }

  axis() {
    const labels = this.#tracks.map((track) => shorten(track.label));
    return {
      ...axisStyle(),
      grid: { show: false },
      splits: () => labels.map((label, lane) => -lane - 0.5),
      values: () => labels,
      size: Math.max(...labels.map((label) => label.length)) * 7 + 10,
    };
  }

  paint({ context, x, y, pixel }) {
    const looks = new Map([...LOOKS].map(([value, [name, size]]) => [value, [colour(name), size]]));
    this.#tracks.forEach((track, lane) => {
      const points = track.around(this.#view.range);
      // True comes last, so that nothing is painted over a brief alarm.
      const order = [...points.keys()].sort((a, b) => !points[b].value - !points[a].value);
      for (const at of order) {
        const point = points[at];
        const [fill, size] = looks.get(point.value) ?? looks.get(null);
        const [left, right] = this.#stretch(points, at).map(x).map(Math.round);
        const height = Math.round(size * LANE_HEIGHT * pixel);
        // Nor may it vanish between two pixels.
        const width = Math.max(right - left, point.value ? 3 * pixel : 0);
        context.fillStyle = fill;
        context.globalAlpha = point.isEarlier ? EARLIER_OPACITY : 1;
        context.fillRect(left, Math.round(y(-lane - 0.5) - height / 2), width, height);
      }
    });
  }

  /** A threshold holds until its next result or revision. A window speaks for the time it added. */
  #stretch(points, at) {
    const { kind, nowMs, revisionsMs } = this.#view;
    const point = points[at];
    if (kind !== "threshold") return addedBy(point, points[at - 1]);
    const beginningOf = (each) => (each.merged ? each.startMs : each.endMs);
    const revisedMs = point.isEarlier ? revisionsMs.find((each) => each >= point.endMs) : null;
    const nextMs = at + 1 < points.length ? beginningOf(points[at + 1]) : nowMs;
    return [beginningOf(point), Math.max(point.endMs, Math.min(nextMs, revisedMs ?? Infinity))];
  }
}

/** Where there are too many for lanes, an alarm must not be the one that is left out. */
function mostRecentlyTrue(tracks) {
  const lastTrueMs = ({ points }) =>
    points.at(-1).value ? Number.MAX_VALUE : (points.findLast((each) => each.value)?.endMs ?? 0);
  const ranked = tracks.toSorted((a, b) => lastTrueMs(b) - lastTrueMs(a));
  const kept = new Set(ranked.slice(0, MAX_LANES));
  return tracks.filter((track) => kept.has(track));
}

/** Keeps the end, where the names of a fleet differ. */
function shorten(text) {
  const characters = [...text];
  if (characters.length <= LABEL_CHARACTERS) return text;
  return `…${characters.slice(1 - LABEL_CHARACTERS).join("")}`;
}
