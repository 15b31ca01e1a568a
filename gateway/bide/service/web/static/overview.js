// The figures at the top of the page.

import { byId, element, fill } from "./dom.js";
import * as format from "./format.js";

export function showOverview(status) {
  fill(
    byId("overview"),
    sourcesFigure(status.fleet),
    savingsFigure(status.fleet),
    figure("Messages", format.count(status.messages), droppedWords(status.dropped)),
    figure(
      "Results",
      format.count(status.results),
      `in ${format.duration(Date.parse(status.now) - Date.parse(status.started))} of running`,
    ),
  );
}

function figure(title, value, detail) {
  return element("div", element("dt", title), element("dd.big", value), element("dd", detail));
}

function sourcesFigure({ count, states }) {
  const detail = format.tallies(states).join(", ") || "none heard yet";
  return figure("Sources", format.count(count), detail);
}

function savingsFigure({ messages_saved: saved, node_messages: sent }) {
  if (!sent) return figure("Messages saved", "–", "only Bide nodes save any");
  const detail = `${format.count(sent)} sent in place of ${format.count(sent + saved)}`;
  return figure("Messages saved", format.percent(saved / (sent + saved)), detail);
}

function droppedWords(dropped) {
  const reasons = format.tallies(dropped);
  return reasons.length ? `dropped: ${reasons.join(", ")}` : "none dropped";
}
