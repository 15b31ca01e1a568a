// What the editor's text would have given in the past: a rule's firings, or a query's charts.

import * as api from "./api.js";
import { Panels } from "./charts/panel.js";
import { Tracks } from "./charts/tracks.js";
import { element, fill } from "./dom.js";
import * as format from "./format.js";

const LISTED_FIRINGS = 20;
const POINTS = 400;

export class Trial {
  #panels = new Panels();
  #aborter = null;

  /** `from` is an age, such as "7d". */
  async run(place, text, from) {
    this.stop();
    const { signal } = (this.#aborter = new AbortController());
    fill(place, element("p.quiet", "Going through the stored readings…"));
    const { kind } = await api.explain(undefined, text);
    const ask = kind === "select" ? api.draftChart : api.trial;
    const answer = await ask({ text, from, ...(kind === "select" && { points: POINTS }) }, signal);
    if (signal.aborted) return;
    const notes = answer.notes.map((note) => element("p.quiet", note));
    if (kind !== "select") return fill(place, ...firingsOf(answer), ...notes);
    const summary = answer.series.length ? "It would have given:" : "It would have given no value.";
    place.replaceChildren(element("p", element("b", summary)), this.#panels.element, ...notes);
    this.#draw(answer, text);
  }

  stop() {
    this.#aborter?.abort();
    this.#panels.destroy();
  }

  #draw(chart, text) {
    const tracks = new Tracks({ kind: "select", text });
    tracks.addChart(chart);
    const outputs = new Map(chart.series.map(({ name, unit }) => [name, { name, unit }]));
    this.#panels.show({
      kind: "select",
      outputs: [...outputs.values()],
      tracks,
      range: [chart.from_ms, chart.to_ms],
      nowMs: chart.to_ms,
      revisionsMs: [],
      isChosen: true,
    });
  }
}

function firingsOf({ summary, firings, count }) {
  const listed = firings.slice(0, LISTED_FIRINGS).map(({ group, start, end }) => {
    const [startMs, endMs] = [start, end].map(Date.parse);
    const length = end && `, for ${format.duration(endMs - startMs)}`;
    return element("li", group && element("bdi", `${group}: `), format.moment(startMs), length);
  });
  const more = count - listed.length;
  return [
    element("p", element("b", summary)),
    listed.length > 0 && element("ul", ...listed),
    more > 0 && element("p.quiet", `And ${format.count(more)} more.`),
  ];
}
