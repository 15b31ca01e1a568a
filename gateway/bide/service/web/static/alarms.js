// The open alarms, with what can be done about each, and the list of earlier firings.

import * as api from "./api.js";
import { KeyedList, button, byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";

const OPEN_AT_FIRST = 5;
const FIRINGS_AT_ONCE = 20;
const MOST_FIRINGS = 10_000;
const SNOOZES = [
  ["1h", "1 hour"],
  ["8h", "8 hours"],
  ["1d", "1 day"],
  ["7d", "1 week"],
];

const option = (value, label) => Object.assign(element("option", label), { value });
const shortMoment = (time) => `${format.day(Date.parse(time))}, ${format.minute(Date.parse(time))}`;
const needsAttention = (alarm) => alarm.state === "open";

function stateInWords(alarm) {
  if (alarm.state === "snoozed") return `Snoozed until ${shortMoment(alarm.snoozed_until)}`;
  return format.sentence(alarm.state);
}

function outcomeOf(alarm) {
  if (!alarm.closed) return stateInWords(alarm);
  const lastedMs = Date.parse(alarm.closed) - Date.parse(alarm.opened);
  // A pattern's match has no length.
  return lastedMs ? `${stateInWords(alarm)} after ${format.duration(lastedMs)}` : "Matched";
}

class AlarmRow {
  #words = element("div.alarm-words");
  #acknowledge;
  #snooze = element("select", option("", "Snooze…"), ...SNOOZES.map((each) => option(...each)));

  constructor(id, attempt) {
    const acknowledge = () => attempt(() => api.acknowledge(id));
    this.#acknowledge = button("button", acknowledge, "Acknowledge");
    this.#snooze.addEventListener("change", () => {
      const duration = this.#snooze.value;
      this.#snooze.value = "";
      attempt(() => api.snooze(id, duration));
    });
    const actions = element("div.alarm-actions", this.#acknowledge, this.#snooze);
    this.element = element("li.alarm", this.#words, actions);
  }

  show(alarm, nowMs) {
    this.element.dataset.alarm = alarm.state;
    const ageMs = nowMs - Date.parse(alarm.opened);
    const age = ageMs < 2 * format.MINUTE_MS ? "just now" : format.ago(ageMs);
    fill(
      this.#words,
      element("h3", alarm.title),
      ...alarm.details.map((line) => element("p", line)),
      element("small", `${stateInWords(alarm)} · began ${age} · alarm ${alarm.id}`),
    );
    this.#acknowledge.hidden = alarm.state === "acknowledged";
    this.#acknowledge.ariaLabel = `Acknowledge ${alarm.title}`;
    this.#snooze.ariaLabel = `Snooze ${alarm.title}`;
  }
}

export class Alarms {
  #onChange;
  #rows = new KeyedList(byId("open-alarms"), (id) => new AlarmRow(id, (act) => this.#attempt(act)));
  #showsAll = false;
  #firingsWanted = FIRINGS_AT_ONCE;
  #plainTitle = document.title;

  constructor(onChange) {
    this.#onChange = onChange;
    byId("firings").addEventListener("toggle", onChange);
    byId("firing-filter").addEventListener("change", onChange);
    byId("all-alarms").addEventListener("click", () => {
      this.#showsAll = !this.#showsAll;
      onChange();
    });
    byId("older-firings").addEventListener("click", () => {
      this.#firingsWanted = Math.min(2 * this.#firingsWanted, MOST_FIRINGS);
      onChange();
    });
  }

  async show(status) {
    this.#showOpen(await api.alarms(), Date.parse(status.now));
    if (byId("firings").open) await this.#showFirings(status.queries);
  }

  #showOpen(alarms, nowMs) {
    const urgent = alarms.filter(needsAttention);
    const ordered = [...urgent, ...alarms.filter((alarm) => !needsAttention(alarm))];
    const shown = this.#showsAll ? ordered : ordered.slice(0, OPEN_AT_FIRST);
    const rows = this.#rows.arrange(shown.map((alarm) => alarm.id));
    rows.forEach((row, at) => row.show(shown[at], nowMs));
    byId("all-alarms").hidden = alarms.length <= OPEN_AT_FIRST;
    fill(byId("all-alarms"), this.#showsAll ? "Show fewer" : `Show all ${alarms.length}`);
    const verb = urgent.length === 1 ? "needs" : "need";
    const summary = `${format.count(alarms.length)} open, ${format.count(urgent.length)} ${verb} attention`;
    fill(byId("alarm-summary"), alarms.length ? summary : "None is open");
    const count = urgent.length ? `(${format.count(urgent.length)}) ` : "";
    document.title = count + this.#plainTitle;
  }

  async #showFirings(queries) {
    const filter = byId("firing-filter");
    const rules = queries.filter((query) => query.kind !== "select").map((query) => query.name);
    const chosen = rules.includes(filter.value) ? filter.value : "";
    fill(filter, option("", "All alarms"), ...rules.map((name) => option(name, name)));
    filter.value = chosen;
    const firings = await api.firings({ count: this.#firingsWanted, ...(chosen && { rule: chosen }) });
    const items = firings.map((alarm) =>
      element(
        "li.firing",
        element("time.quiet", shortMoment(alarm.opened)),
        element("div", alarm.title, element("small", alarm.details[0] ?? "")),
        element("span.quiet", outcomeOf(alarm)),
      ),
    );
    fill(byId("firing-list"), ...(items.length ? items : [element("li.quiet", "None so far")]));
    byId("older-firings").hidden = firings.length < this.#firingsWanted;
  }

  async #attempt(change) {
    let problem = "";
    try {
      await change();
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      problem = wordsOf(error.problem);
    }
    fill(byId("alarm-problem"), problem && element("p.banner", problem));
    this.#onChange();
  }
}
