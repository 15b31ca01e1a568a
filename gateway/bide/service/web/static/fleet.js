// The table of sources. The gateway sorts, filters and pages it, with trouble first.

import * as api from "./api.js";
import { KeyedList, button, byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { PinButton } from "./pin.js";
import { SourcePage } from "./source-page.js";
import * as words from "./source-words.js";

const ROWS = 50;
const MAX_LATEST_FIELDS = 4;
// The columns whose usual order starts with the largest.
const FALLING = ["messages", "rejected"];

export class Fleet {
  #selection = { filter: "", sort: "trouble", reverse: false, offset: 0, count: ROWS };
  #heads = [...byId("fleet-table").querySelectorAll("th[data-sort]")];
  #rows;
  #chips;
  #page;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.#page = new SourcePage(onChange);
    this.#rows = new KeyedList(byId("sources"), (name) => makeRow(new PinButton(name, onChange)));
    this.#chips = new KeyedList(byId("fleet-troubles"), (trouble) => ({
      element: button("button.small", () => this.#toggleFilter(trouble)),
    }));
    const on = (id, type, change) =>
      byId(id).addEventListener(type, (event) => this.#select(change(event.target.value)));
    on("fleet-filter", "input", (filter) => ({ filter }));
    on("fleet-order", "change", (sort) => ({ sort, reverse: false }));
    byId("fleet-previous").addEventListener("click", () => this.#turn(-ROWS));
    byId("fleet-next").addEventListener("click", () => this.#turn(ROWS));
    for (const head of this.#heads) {
      head.replaceChildren(button("button", () => this.#sortBy(head.dataset.sort), head.textContent));
    }
  }

  async show(status) {
    if (await this.#page.show()) return;
    const asked = this.#selection;
    const page = await api.sources(asked);
    // The reader has asked for something else meanwhile.
    if (asked !== this.#selection) return;
    asked.offset = page.offset;
    byId("no-sources").hidden = page.total > 0;
    for (const id of ["fleet-table", "fleet-filter", "fleet-order"]) byId(id).hidden = !page.total;
    this.#showTroubles(page.troubles);
    this.#showRows(page.sources, Date.parse(status.now));
    this.#showPlace(page);
  }

  #select(change) {
    this.#selection = { ...this.#selection, offset: 0, ...change };
    this.#onChange();
  }

  #sortBy(sort) {
    byId("fleet-order").value = sort;
    this.#select({ sort, reverse: sort === this.#selection.sort && !this.#selection.reverse });
  }

  #toggleFilter(trouble) {
    const filter = this.#selection.filter === trouble ? "" : trouble;
    byId("fleet-filter").value = filter;
    this.#select({ filter });
  }

  #turn(rows) {
    this.#select({ offset: Math.max(0, this.#selection.offset + rows) });
    byId("fleet").scrollIntoView();
  }

  #showTroubles(counts) {
    const present = Object.keys(words.TROUBLES).filter((trouble) => counts[trouble]);
    this.#chips.arrange(present).forEach(({ element: chip }, at) => {
      const trouble = present[at];
      fill(chip, `${words.TROUBLES[trouble]}: ${format.count(counts[trouble])}`);
      chip.ariaPressed = String(this.#selection.filter === trouble);
    });
  }

  #showRows(sources, nowMs) {
    this.#rows.arrange(sources.map((source) => source.name)).forEach(({ cells, pin }, at) => {
      const contents = contentsOf(sources[at], nowMs);
      cells.forEach((cell, column) => fill(cell, ...contents[column]));
      pin.show(sources[at].pinned);
      pin.element.hidden = !(sources[at].pinned || sources[at].is_candidate);
    });
  }

  #showPlace({ total, matching, offset, sources }) {
    const { sort, reverse } = this.#selection;
    const direction = FALLING.includes(sort) === reverse ? "ascending" : "descending";
    for (const head of this.#heads) head.ariaSort = head.dataset.sort === sort ? direction : null;
    const [first, last] = [offset + 1, offset + sources.length].map(format.count);
    const among = matching < total ? ` that match, among ${format.count(total)}` : "";
    const place = `${first}–${last} of ${format.count(matching)}${among}`;
    fill(byId("fleet-note"), matching ? place : "No source matches the filter.");
    byId("fleet-previous").hidden = byId("fleet-next").hidden = matching <= ROWS;
    byId("fleet-previous").disabled = offset === 0;
    byId("fleet-next").disabled = offset + ROWS >= matching;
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
  const text = element("div");
  cells[at].append(element("div.duty", text, pin.element));
  return { element: row, cells: cells.with(at, text), pin };
}

function contentsOf(source, nowMs) {
  const link = element("a", element("bdi", source.name));
  link.href = words.addressOf(source.name);
  // The other kinds of trouble have columns of their own.
  const troubles = source.troubles.filter((each) => ["twin", "clock"].includes(each));
  const marks = troubles.map((each) => element("small.problem", words.TROUBLES[each]));
  return [
    [link, element("small", words.describe(source)), ...marks],
    [words.state(source), element("small", words.heard(source, nowMs))],
    words.duty(source),
    words.share(source.beta),
    [format.count(source.messages), savings(source)],
    rejections(source),
    [words.battery(source)],
    latest(source, nowMs),
  ];
}

function savings({ messages, messages_saved: saved }) {
  if (saved === null) return null;
  return element("small", `${format.percent(saved && saved / (saved + messages))} saved`);
}

function rejections({ rejections: counts, troubles }) {
  const selector = troubles.includes("rejected") ? "div.problem" : "div";
  return format.tallies(counts).map((tally) => element(selector, tally));
}

function latest({ latest: values, units, stale }, nowMs) {
  const fields = Object.keys(values).filter((field) => !field.startsWith("battery"));
  const shown = fields.slice(0, MAX_LATEST_FIELDS).map((field) => {
    const age = stale[field] && `, ${format.ago(nowMs - Date.parse(stale[field]))}`;
    return element(
      "span.reading",
      element("span.quiet", `${field} `),
      words.value(values[field], units[field]),
      age && element("span.problem", age),
    );
  });
  const more = fields.length - shown.length;
  return [...shown, more > 0 && element("span.quiet", `and ${more} more`)];
}
