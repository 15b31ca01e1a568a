// The dialog that opens a month's report. The report needs the token, so a plain link will not do.

import * as api from "./api.js";
import { byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";
import { addDays, dateOf, startOf } from "./zone.js";

const MONTHS = 24;

const dialog = byId("report");
const [monthMenu, rangeBox, outcome] = ["month", "range", "outcome"].map((id) =>
  byId(`report-${id}`),
);

export class Report {
  #aborter = null;
  #addresses = [];

  constructor() {
    byId("report-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#make();
    });
    byId("report-form").addEventListener("input", () => this.#drop());
    byId("report-close").addEventListener("click", () => dialog.close());
    dialog.addEventListener("close", () => this.#aborter?.abort());
  }

  open(nowMs) {
    const months = [];
    for (let date = dateOf(nowMs); months.length < MONTHS; ) {
      const month = date.slice(0, 7);
      months.push(new Option(format.month(startOf(date)), month));
      date = addDays(`${month}-01`, -1);
    }
    monthMenu.replaceChildren(...months);
    // The last whole month.
    monthMenu.selectedIndex = 1;
    this.#drop();
    dialog.showModal();
  }

  /** It ends in links, since a browser refuses to open a tab long after the click. */
  async #make() {
    this.#drop();
    const { signal } = (this.#aborter = new AbortController());
    const question = { month: monthMenu.value, range: rangeBox.value.trim() };
    fill(outcome, element("p.quiet", "Going through the month…"));
    try {
      const page = await api.report({ ...question, format: "html" }, signal);
      const view = Object.assign(this.#linkTo(page, "Open the report"), { target: "_blank" });
      outcome.replaceChildren(view);
      view.focus();
      const table = await api.report({ ...question, format: "csv" }, signal);
      const download = `bide-${question.month}.csv`;
      outcome.append(Object.assign(this.#linkTo(table, "Save it as CSV"), { download }));
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      if (!signal.aborted) fill(outcome, element("p.problem", wordsOf(error.problem)));
    }
  }

  #linkTo(blob, words) {
    this.#addresses.push(URL.createObjectURL(blob));
    return Object.assign(element("a", words), { href: this.#addresses.at(-1) });
  }

  #drop() {
    this.#aborter?.abort();
    for (const address of this.#addresses.splice(0)) URL.revokeObjectURL(address);
    fill(outcome);
  }
}
