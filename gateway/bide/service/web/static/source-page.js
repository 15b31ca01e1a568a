// One source's own page, at #source=NAME: its fields, readings and rejections, and what can be done.

import * as api from "./api.js";
import { byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";
import { SourceCharts } from "./source-charts.js";
import * as words from "./source-words.js";

const SUGGESTED_NAMES = 50;
const ADVICE = {
  lost: "It is lost. Check its battery and its radio, or else replace or retire it.",
  twin: "Two boards use this name, and only one is listened to. Flash the other with a new name.",
  rejected: "Its readings are being rejected. Check the sensor and its wiring, or replace it.",
  battery: "Its battery is low.",
  clock: "Its clock is wrong, so the gateway times its readings.",
};
// `label` is that of the dialog's field, if it has one. `shows` is the source to show afterwards.
const CHANGES = {
  rename: {
    explanation: "Its history, alarms and queries follow. The device itself needs no change.",
    label: "New name",
    body: (source, to) => ({ source, to }),
    shows: (source, to) => to,
    outcome: (source, to) => `Renamed ${source} to ${to}.`,
  },
  replace: {
    explanation:
      "The new device goes on under this name, with this history, and the old one is no longer" +
      " listened to. Switch the new one on first, so that it is in the fleet.",
    label: "The new device’s present name",
    body: (source, by) => ({ source, by }),
    shows: (source) => source,
    outcome: (source, by) => `${by} now reports as ${source}.`,
  },
  retire: {
    explanation:
      "It leaves the fleet, its alarms end and its history stays. A node loses its login." +
      " A device that sends again is listed again.",
    body: (source) => ({ source }),
    shows: () => null,
    outcome: (source) => `Retired ${source}.`,
  },
};

const shownName = () => new URLSearchParams(location.hash.slice(1)).get("source");

export class SourcePage {
  #charts;
  #change = null;
  // The address to which the last change has led. Its notice stays until the reader moves on.
  #noticeAt = null;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.#charts = new SourceCharts();
    addEventListener("hashchange", () => this.#follow());
    for (const change of Object.keys(CHANGES)) {
      byId(`source-${change}`).addEventListener("click", () => this.#ask(change));
    }
    byId("change-cancel").addEventListener("click", () => byId("source-change").close());
    byId("change-name").addEventListener("input", () => this.#suggest());
    byId("change-form").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#make();
    });
    this.#arrange();
  }

  /** Says whether a source's page is open. */
  async show() {
    const name = shownName();
    if (name === null) return false;
    try {
      const detail = await api.source(name);
      if (name === shownName()) this.#showDetail(detail);
    } catch (error) {
      if (error.status !== 404) throw error;
      byId("source-body").hidden = byId("source-actions").hidden = true;
      fill(byId("source-troubles"), element("p.banner", wordsOf(error.problem)));
    }
    return true;
  }

  #follow() {
    if (location.hash !== this.#noticeAt) showOutcome();
    this.#arrange();
    if (shownName() === null) byId(location.hash.slice(1))?.scrollIntoView();
    else byId("source-title").focus();
    this.#onChange();
  }

  #arrange() {
    const name = shownName();
    byId("source").hidden = name === null;
    byId("source-body").hidden = byId("source-actions").hidden = true;
    for (const id of ["source-summary", "source-troubles"]) fill(byId(id));
    fill(byId("source-title"), element("bdi", name));
    document.title = name === null ? "Bide" : `${name} · Bide`;
  }

  #showDetail(detail) {
    const { source } = detail;
    if (source.name !== shownName()) {
      // A bookmark has a former name.
      location.replace(words.addressOf(source.name));
      return;
    }
    const nowMs = Date.parse(detail.now);
    byId("source-body").hidden = byId("source-actions").hidden = false;
    byId("source-rename").hidden = byId("source-replace").hidden = source.kind === "forwarded";
    fill(byId("source-summary"), words.state(source), ` · ${summaryOf(detail, nowMs)}`);
    fill(byId("source-troubles"), ...source.troubles.map((each) => element("p.banner", ADVICE[each])));
    fill(byId("source-fields"), ...detail.fields.map((field) => fieldRow(field, source, nowMs)));
    fill(byId("source-rejections"), ...detail.rejections.map((each) => rejectionRow(each, source)));
    byId("source-rejected").hidden = detail.rejections.length === 0;
    this.#charts.show(source.name, detail.fields.map((field) => field.name));
  }

  #ask(change) {
    const { explanation, label } = CHANGES[change];
    const verb = format.sentence(change);
    this.#change = change;
    fill(byId("change-title"), `${verb} `, element("bdi", shownName()));
    fill(byId("change-explanation"), explanation);
    fill(byId("change-label"), label);
    fill(byId("change-confirm"), verb);
    fill(byId("change-problem"));
    byId("change-naming").hidden = byId("change-name").disabled = !label;
    byId("change-name").value = change === "rename" ? shownName() : "";
    byId("source-change").showModal();
    this.#suggest();
  }

  /** A new device has sent the fewest messages, so those are offered first. */
  async #suggest() {
    const filter = byId("change-name").value;
    const selection = { filter, sort: "messages", reverse: true, count: SUGGESTED_NAMES };
    // Without suggestions, the name can still be typed.
    const page = this.#change === "replace" && (await api.sources(selection).catch(() => null));
    const names = (page?.sources ?? []).map((each) => each.name);
    const others = names.filter((name) => name !== shownName());
    fill(byId("change-names"), ...others.map((name) => new Option(name, name)));
  }

  async #make() {
    const change = CHANGES[this.#change];
    const names = [shownName(), byId("change-name").value.trim()];
    try {
      const { warnings } = await api.changeSource(this.#change, change.body(...names));
      byId("source-change").close();
      const next = change.shows(...names);
      location.replace(next === null ? "#fleet" : words.addressOf(next));
      this.#noticeAt = location.hash;
      showOutcome(change.outcome(...names), warnings, next === null ? "fleet" : "source");
      this.#onChange();
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      fill(byId("change-problem"), wordsOf(error.problem));
    }
  }
}

function showOutcome(outcome, warnings = [], place = null) {
  const said = [element("p", outcome), ...warnings.map((each) => element("p.banner", wordsOf(each)))];
  for (const each of ["fleet", "source"]) fill(byId(`${each}-notice`), ...(each === place ? said : []));
}

function summaryOf({ source, senders, former_names: former }, nowMs) {
  const own = senders.filter((sender) => sender !== source.name);
  const earlier = former.filter((name) => !own.includes(name));
  const facts = [
    words.heard(source, nowMs),
    words.describe(source),
    source.serves.length > 0 && `serves ${source.serves.join(", ")}`,
    own.length > 0 && `sends as ${own.join(", ")}`,
    earlier.length > 0 && `formerly ${earlier.join(", ")}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

const row = (...cells) => element("tr", ...cells.map((cell) => element("td", ...[cell].flat())));

function fieldRow({ name, unit, value, time, usable, calibration }, source, nowMs) {
  const age = time ? format.ago(nowMs - Date.parse(time)) : "never";
  return row(
    [element("bdi", name), calibration && element("small", `calibrated ${calibration}`)],
    value === null ? "–" : words.value(value, unit),
    element(name in source.stale || !time ? "span.problem" : "span", age),
    words.share(source.state === "lost" ? 0 : usable),
  );
}

function rejectionRow({ time, field, value, reason, readings }, source) {
  return row(
    format.moment(Date.parse(time)),
    element("bdi", field),
    value === null ? "–" : words.value(value, source.units[field]),
    format.words(reason) + (readings > 1 ? `, ${format.count(readings)} readings` : ""),
  );
}
