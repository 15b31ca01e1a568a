// A query's results in order of time: one track for each expression and group.
// A point of a track is a result, or else several that the gateway has `merged` to thin a chart.

import { MINUTE_MS, naturalOrder } from "../format.js";

export const LATEST_WINDOWS = 48;
// The most that the API gives at once.
export const MAX_RESULTS = 20_000;

export class Track {
  /** Each has `startMs`, `endMs` and `isEarlier`. They are ordered by their ends. */
  points = [];

  constructor(group, label) {
    this.group = group;
    this.label = label;
  }

  /** The index of the first point that ends at or after this time. */
  indexAt(timeMs) {
    let [low, high] = [0, this.points.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.points[middle].endMs < timeMs) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** A revision takes the place of what it revises. A merged point waits to be loaded again. */
  put(point) {
    const at = this.indexAt(point.endMs);
    const old = this.points[at];
    if (old?.merged && old.startMs < point.endMs) return;
    if (old?.endMs !== point.endMs) this.points.splice(at, 0, point);
    else if (old.startMs !== point.startMs || old.revision <= point.revision) {
      this.points[at] = point;
    }
  }

  /** The points in a range, and the one on either side, to which a line or a state leads. */
  around([fromMs, toMs]) {
    return this.points.slice(Math.max(0, this.indexAt(fromMs) - 1), this.indexAt(toMs) + 1);
  }

  /** The last point that ends in a range, or else one that covers it, or else the one before. */
  lastIn([fromMs, toMs]) {
    const at = this.indexAt(toMs + 1);
    const [last, next] = [this.points[at - 1], this.points[at]];
    return (!(last?.endMs > fromMs) && next?.startMs < toMs ? next : last) ?? null;
  }
}

export class Tracks {
  #byOutput = new Map();
  #query;

  constructor(query) {
    this.#query = query;
  }

  add(results) {
    for (const result of results) {
      const [startMs, endMs] = [result.start, result.end].map(Date.parse);
      const isEarlier = this.#hasEarlierText(endMs - 1, endMs);
      this.#track(result.name, groupOf(result)).put({ ...result, startMs, endMs, isEarlier });
    }
  }

  addChart({ results, neighbours, series, bucket_ms: bucketMs }) {
    if (results) this.add(results);
    else for (const each of series) this.#addSeries(each, bucketMs || 1);
    this.add(neighbours);
  }

  of(outputName) {
    const tracks = [...(this.#byOutput.get(outputName)?.values() ?? [])];
    return tracks.sort((a, b) => naturalOrder(a.group, b.group));
  }

  /** A page may stay open for months. */
  forgetBefore(timeMs) {
    for (const byGroup of this.#byOutput.values()) {
      for (const track of byGroup.values()) {
        const wanted = Math.max(LATEST_WINDOWS, track.points.length - track.indexAt(timeMs) + 1);
        track.points = track.points.slice(-Math.min(wanted, MAX_RESULTS));
      }
    }
  }

  #addSeries({ name, group, start_ms: starts, end_ms: ends, gaps, ...values }, bucketMs) {
    const track = this.#track(name, group);
    const isTruth = this.#query.kind !== "select";
    track.points = ends.map((endMs, at) => ({
      startMs: starts[at],
      endMs,
      // A rule that was true at all must not be averaged away.
      value: isTruth ? values.high[at] > 0 : values.mean[at],
      margin: null,
      merged: values.count[at],
      mean: values.mean[at],
      low: values.low[at],
      high: values.high[at],
      isEarlier: this.#hasEarlierText(Math.floor((endMs - 1) / bucketMs) * bucketMs, endMs),
    }));
    if (this.#query.kind === "threshold") {
      // A state holds from a merged point onwards, so one that ended as false must say so.
      track.points = track.points.flatMap((point, at) => {
        const { endMs, value, isEarlier } = point;
        const cleared = { startMs: endMs, endMs: endMs + 1, value: false, isEarlier };
        return value && !values.last[at] ? [point, cleared] : [point];
      });
    }
    for (const [, toMs] of gaps) {
      const point = track.points[track.indexAt(toMs + 1)];
      if (point) point.followsGap = true;
    }
  }

  /** Whether a result that ends after `fromMs`, and by `toMs`, may be another text's. */
  #hasEarlierText(fromMs, toMs) {
    const { text, earlier = [] } = this.#query;
    return earlier.some(
      (each, at) =>
        each.text !== text && fromMs < each.until_ms && toMs > (earlier[at - 1]?.until_ms ?? 0),
    );
  }

  #track(name, group) {
    if (!this.#byOutput.has(name)) this.#byOutput.set(name, new Map());
    const byGroup = this.#byOutput.get(name);
    if (!byGroup.has(group)) byGroup.set(group, new Track(group, labelOf(group)));
    return byGroup.get(group);
  }
}

/** As the gateway spells it. */
function groupOf({ source, tags }) {
  const pairs = Object.entries(tags ?? {}).map(([key, value]) => `${key}=${value ?? ""}`);
  return [source, ...pairs].filter(Boolean).join(",");
}

/** "attic,room=" gives "attic, no room". */
function labelOf(group) {
  return group
    .split(/,(?=[^,=]+=)/)
    .map((part) => part.replace(/^([^=]+)=$/, "no $1"))
    .join(", ");
}

/** As much time as the slowest track needs for its latest windows. */
export function latestRange(tracks, kind, nowMs) {
  if (!tracks.length) return [nowMs - MINUTE_MS, nowMs];
  const latest = tracks.map((track) => track.points.slice(-LATEST_WINDOWS));
  const newestMs = Math.max(...latest.map((points) => points.at(-1).endMs));
  // These two speak only when something happens, so their silence up to now is part of the answer.
  const endMs = kind === "threshold" || kind === "pattern" ? Math.max(nowMs, newestMs) : newestMs;
  if (latest.every((points) => points.length < LATEST_WINDOWS)) {
    return [Math.min(...latest.map((points) => points[0].startMs)), endMs];
  }
  const lengths = latest.map((points) => points.at(-1).endMs - points[0].endMs);
  return [newestMs - Math.max(...lengths), endMs];
}

/** The time that a window adds to the one before it: all of it, unless windows slide. */
export const addedBy = (point, before) => [
  Math.max(point.startMs, before?.endMs ?? -Infinity),
  point.endMs,
];

export const stopsOf = (tracks, range) =>
  tracks.flatMap((track) => track.around(range).map((point) => point.endMs)).sort((a, b) => a - b);
