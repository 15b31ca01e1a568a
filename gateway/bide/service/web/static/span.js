// The stretch of time that the charts show, the controls that choose it, and its place in the
// address: ?last=7d, ?day=2026-03-01, or ?from=…&to=… in ISO 8601. With none of these, each chart
// shows its latest windows.

import { zoomed } from "./charts/gestures.js";
import { byId, fill } from "./dom.js";
import { DAY_MS, HOUR_MS, SECOND_MS } from "./format.js";
import { addDays, dateOf, parseWall, startOf, wallText, zone } from "./zone.js";

const LENGTHS_MS = new Map([
  ["1h", HOUR_MS],
  ["24h", DAY_MS],
  ["7d", 7 * DAY_MS],
  ["30d", 30 * DAY_MS],
  ["365d", 365 * DAY_MS],
]);
const SHORTEST_MS = 10 * SECOND_MS;
const LONGEST_MS = 3650 * DAY_MS;
// A gesture changes the span many times a second. It has settled after this pause.
const SETTLE_MS = 200;

const [menu, dayBox, fromBox, toBox] = ["span", "span-day", "span-from", "span-to"].map(byId);
const steppers = byId("span-steps").querySelectorAll("button");

const isDate = (text) => /^(19[7-9]|2\d\d)\d-\d\d-\d\d$/.test(text) && Date.parse(text) > 0;
const between = (range) => {
  const [from, to] = range.map((timeMs) => new Date(timeMs).toISOString());
  return { from, to };
};

/** What cannot be read is left out. */
function readAddress() {
  const { last, day, from, to } = Object.fromEntries(new URLSearchParams(location.search));
  if (LENGTHS_MS.has(last)) return { last };
  if (isDate(day)) return { day };
  const range = [from, to].map(Date.parse);
  return range[0] >= 0 && range[0] < range[1] ? between(range) : {};
}

export class Span {
  nowMs = Date.now();
  #choice = readAddress();
  #timer = null;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    menu.addEventListener("change", () => this.#pick(menu.value));
    dayBox.addEventListener("change", () => {
      if (isDate(dayBox.value)) this.#choose({ day: dayBox.value });
    });
    for (const box of [fromBox, toBox]) box.addEventListener("change", () => this.#readBounds());
    byId("span-earlier").addEventListener("click", () => this.#step(-1));
    byId("span-later").addEventListener("click", () => this.#step(1));
    byId("span-wider").addEventListener("click", () => this.moveTo(zoomed(this.range, 2)));
    byId("span-closer").addEventListener("click", () => this.moveTo(zoomed(this.range, 0.5)));
    addEventListener("popstate", () => {
      this.#choice = readAddress();
      this.#showChoice();
      onChange();
    });
  }

  /** Differs from one choice to another. */
  get key() {
    return String(new URLSearchParams(this.#choice));
  }

  /** Null for the latest windows. */
  get range() {
    const { last, day, from, to } = this.#choice;
    if (last) return [this.nowMs - LENGTHS_MS.get(last), this.nowMs];
    if (day) return [startOf(day), startOf(addDays(day, 1))];
    return from ? [from, to].map(Date.parse) : null;
  }

  get isMoving() {
    return this.#timer !== null;
  }

  /** The controls are filled in only once the gateway's time and zone are known. */
  tick(nowMs) {
    const label = `Times are in ${zone.replaceAll("_", " ")}`;
    const isNews = label !== byId("zone").textContent || dateOf(nowMs) !== dateOf(this.nowMs);
    this.nowMs = nowMs;
    fill(byId("zone"), label);
    if (isNews) this.#showChoice();
  }

  /** Zooms or pans, but keeps some of the past in view. */
  moveTo([fromMs, toMs]) {
    const lengthMs = Math.min(Math.max(toMs - fromMs, SHORTEST_MS), LONGEST_MS);
    const startMs = Math.max(0, Math.min((fromMs + toMs) / 2, this.nowMs) - lengthMs / 2);
    this.#choice = between([startMs, startMs + lengthMs]);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#timer = null;
      // Not before: the controls may change in height, and move the chart from under the fingers.
      this.#showChoice();
      this.#choose(this.#choice);
    }, SETTLE_MS);
    this.#onChange();
  }

  #pick(option) {
    const range = this.range ?? [this.nowMs - DAY_MS, this.nowMs];
    const day = option === "day" ? dateOf(range[1] - 1) : this.#namedDays()[option];
    if (day) this.#choose({ day });
    else if (option === "between") this.#choose(between(range));
    else this.#choose(option ? { last: option } : {});
    this.#showChoice(option);
  }

  #readBounds() {
    if (![fromBox, toBox].every((box) => isDate(box.value.slice(0, 10)))) return;
    const range = [fromBox.value, toBox.value].map(parseWall);
    byId("span-problem").hidden = range[0] < range[1];
    if (range[0] < range[1]) this.#choose(between(range));
  }

  #step(direction) {
    const [fromMs, toMs] = this.range;
    const { day } = this.#choice;
    if (!day) return this.moveTo([fromMs, toMs].map((at) => at + direction * (toMs - fromMs)));
    if (direction < 0 || toMs <= this.nowMs) this.#choose({ day: addDays(day, direction) });
    this.#showChoice();
  }

  #choose(choice) {
    this.#choice = choice;
    const address = new URL(location);
    address.search = this.key;
    if (address.href !== location.href) history.pushState(null, "", address);
    this.#onChange();
  }

  #namedDays() {
    const today = dateOf(this.nowMs);
    return { today, yesterday: addDays(today, -1) };
  }

  #option() {
    const { last, day, from } = this.#choice;
    if (!day) return from ? "between" : (last ?? "");
    return Object.entries(this.#namedDays()).find(([, date]) => date === day)?.[0] ?? "day";
  }

  #showChoice(option = this.#option()) {
    menu.value = option;
    dayBox.hidden = option !== "day";
    byId("span-bounds").hidden = option !== "between";
    byId("span-problem").hidden = true;
    for (const stepper of steppers) stepper.disabled = !this.range;
    dayBox.value = this.#choice.day ?? "";
    [fromBox.value, toBox.value] = this.range?.map(wallText) ?? ["", ""];
  }
}
