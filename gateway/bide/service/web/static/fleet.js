// The table of sources. Those that need attention come first.

import { KeyedList, byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { PinButton } from "./pin.js";

const MAX_ROWS = 100;
const MAX_LATEST_FIELDS = 4;
const DUTIES = { awake: "full rate", paced: "paced", standby: "standby" };

export class Fleet {
  #status = null;
  #rows;

  constructor(onChange) {
    this.#rows = new KeyedList(byId("sources"), (name) => makeRow(new PinButton(name, onChange)));
    byId("fleet-filter").addEventListener("input", () => this.show(this.#status));
  }

  show(status) {
    this.#status = status;
    const { sources } = status;
    byId("no-sources").hidden = sources.length > 0;
    byId("fleet-table").hidden = byId("fleet-filter").hidden = sources.length === 0;

    const wanted = byId("fleet-filter").value.trim().toLowerCase();
    const matching = sources.filter((source) => mentions(source, wanted)).sort(byUrgency);
    const shown = matching.slice(0, MAX_ROWS);
    this.#rows.arrange(shown.map((source) => source.name)).forEach(({ cells, pin }, at) => {
      const contents = contentsOf(shown[at], Date.parse(status.now));
      cells.forEach((cell, column) => fill(cell, ...contents[column]));
      pin.show(shown[at].pinned);
      pin.element.hidden = !(shown[at].pinned || shown[at].is_candidate);
    });
    const share = `${format.count(shown.length)} of ${format.count(sources.length)}`;
    fill(byId("fleet-note"), shown.length < sources.length && `Showing ${share} sources.`);
  }
}

function makeRow(pin) {
  const cells = [...byId("fleet-table").querySelectorAll("thead th")].map((head, column) => {
    const cell = element(column === 0 ? "th" : "td");
    if (column === 0) cell.scope = "row";
    // A narrow screen has no header row, and shows this in its place.
    cell.dataset.title = head.textContent;
    return cell;
  });
  const row = element("tr", ...cells);
  // The words are written anew, and the button stays, with its focus.
  const at = cells.findIndex((cell) => cell.dataset.title === "Duty");
  const words = element("div");
  cells[at].append(element("div.duty", words, pin.element));
  return { element: row, cells: cells.with(at, words), pin };
}

function mentions(source, wanted) {
  const texts = [source.name, format.stateOf(source), ...Object.values(source.tags)];
  return texts.some((text) => text.toLowerCase().includes(wanted));
}

function byUrgency(a, b) {
  const urgency = (source) => (source.state === "lost" ? 2 : Number(source.battery_low));
  return urgency(b) - urgency(a) || format.naturalOrder(a.name, b.name);
}

function contentsOf(source, nowMs) {
  const state = element("span.state", format.stateOf(source));
  state.dataset.state = format.stateOf(source);
  const heard = source.heard ? `heard ${format.ago(nowMs - Date.parse(source.heard))}` : "unheard";
  return [
    [element("bdi", source.name), element("small", describe(source))],
    [state, element("small", heard)],
    duty(source),
    beta(source),
    [format.count(source.messages), savings(source)],
    format.tallies(source.rejections).map((tally) => element("div", tally)),
    [source.battery && battery(source)],
    latest(source),
  ];
}

function describe({ kind, on_change, every_ms, tags, dormant, clock }) {
  const pace = on_change ? "on change" : every_ms && `every ${format.period(every_ms)}`;
  const labels = Object.entries(tags).map(([key, value]) => `${key}=${value}`);
  return [kind, pace, dormant && "dormant", clock && `clock ${clock}`, ...labels].filter(Boolean).join(" · ");
}

function duty({ duty: order, confirmed, pinned, serves }) {
  const words = [DUTIES[order], confirmed === false && "unconfirmed", pinned && "pinned"];
  const served = serves.length > 0 && element("small", `serves ${serves.join(", ")}`);
  return [words.filter(Boolean).join(", "), served];
}

function beta(source) {
  if (source.beta === null) return [];
  const bar = element("progress");
  bar.value = source.beta;
  bar.ariaHidden = "true";
  return [format.share(source.beta), bar];
}

function savings({ messages, messages_saved: saved }) {
  if (saved === null) return null;
  return element("small", `${format.percent(saved && saved / (saved + messages))} saved`);
}

function battery({ battery: level, battery_low: isLow }) {
  if (!isLow) return level;
  return element("span.problem", level === "low" ? level : `${level}, low`);
}

function latest({ latest: values, units }) {
  const fields = Object.keys(values).filter((field) => !field.startsWith("battery"));
  const shown = fields.slice(0, MAX_LATEST_FIELDS).map((field) => {
    const value = `${format.number(values[field])} ${units[field] ?? ""}`;
    return element("span.reading", element("span.quiet", `${field} `), value);
  });
  const more = fields.length - shown.length;
  return [...shown, more > 0 && element("span.quiet", `and ${more} more`)];
}
