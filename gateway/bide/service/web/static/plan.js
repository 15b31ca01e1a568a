// What the controller has made of a query: its sources, their roles, and why it falls short.

import { KeyedList, element, fill } from "./dom.js";
import * as format from "./format.js";
import { PinButton } from "./pin.js";

const MAX_GROUPS = 12;
const MAX_CHOSEN = 12;
const MAX_SPARES = 6;
const ROLES = ["serving", "joining", "leaving", "spare"];

export const POLICY_STATES = {
  waiting: "waiting for a source",
  met: "policy met",
  unmet: "policy not met",
  ended: "ended",
};

export class Plan {
  #groups;
  #note = element("p.quiet");

  /** Without `onChange`, as in a preview, there is nothing to press. */
  constructor(onChange) {
    const groups = element("div");
    this.#groups = new KeyedList(groups, () => new Group(onChange));
    this.element = element("div.plan", groups, this.#note);
  }

  /** `sources` is the fleet, by name. */
  show(control, sources) {
    const groups = control.groups.toSorted((a, b) => !a.shortfall - !b.shortfall);
    const shown = groups.slice(0, MAX_GROUPS);
    this.#groups
      .arrange(shown.map(({ group }) => group))
      .forEach((part, at) => part.show(shown[at], sources));
    const more = groups.length - shown.length;
    const end = control.state === "ended" ? "It ended" : "It ends";
    fill(
      this.#note,
      more > 0 && `And ${format.count(more)} more groups. `,
      control.ends_ms && `${end} on ${format.moment(control.ends_ms)}.`,
    );
  }
}

class Group {
  #title = element("p.quiet");
  #note = element("p.quiet");
  #candidates;

  constructor(onChange) {
    const list = element("ul.candidates");
    this.#candidates = new KeyedList(list, (name) => new Candidate(name, onChange));
    this.element = element("div", this.#title, list, this.#note);
  }

  show({ group, limits, candidates, more_spares: leftOut }, sources) {
    const terms = Object.entries(limits).map(([metric, limit]) =>
      [metric, metric === "resolution" ? "≥" : "≤", amount(metric, limit)].join(" "),
    );
    const inForce = terms.length > 0 && `In force: ${terms.join(", ")}`;
    fill(this.#title, group && element("bdi", `${group} `), inForce);
    const ranked = candidates.toSorted(byPromise);
    const chosen = ranked.filter(({ role }) => role !== "spare").sort(byConcern);
    const spares = ranked.filter(({ role }) => role === "spare");
    // By name, so that a button does not move from under the pointer when roles change.
    const shown = [...chosen.slice(0, MAX_CHOSEN), ...spares.slice(0, MAX_SPARES)].sort((a, b) =>
      format.naturalOrder(a.source, b.source),
    );
    this.#candidates
      .arrange(shown.map(({ source }) => source))
      .forEach((part, at) => part.show(shown[at], sources.get(shown[at].source)));
    const moreChosen = chosen.length - MAX_CHOSEN;
    const moreSpares = Math.max(0, spares.length - MAX_SPARES) + leftOut;
    fill(
      this.#note,
      moreChosen > 0 && `And ${format.count(moreChosen)} more in use. `,
      moreSpares > 0 && `And ${format.count(moreSpares)} more spares.`,
    );
  }
}

class Candidate {
  #facts = element("div");
  #pin;

  constructor(name, onChange) {
    this.#pin = onChange && new PinButton(name, onChange);
    this.element = element("li", this.#facts, this.#pin?.element);
  }

  show(candidate, source) {
    const { role, objection, is_suspect: isSuspect, cost, figures } = candidate;
    const measures = Object.entries(figures).map(
      ([metric, figure]) => `${metric} ${figure === null ? "unknown" : amount(metric, figure)}`,
    );
    const rests = this.#pin && role === "spare" && source?.duty === "standby" && !objection;
    this.element.dataset.role = role;
    fill(
      this.#facts,
      element("bdi", candidate.source),
      element("span.role", rests ? "standby" : role),
      element("small", [...measures, `cost ${format.margin(cost)}`].join(" · ")),
      objection && element("small.problem", format.sentence(objection)),
      isSuspect && !objection && element("small.problem", "Missing readings, and being watched"),
    );
    this.#pin?.show(source?.pinned ?? false);
  }
}

const isQuiet = (each) => each.role === "serving" && !each.objection && !each.is_suspect;
const byConcern = (a, b) => isQuiet(a) - isQuiet(b);

function byPromise(a, b) {
  const byRole = ROLES.indexOf(a.role) - ROLES.indexOf(b.role);
  return byRole || !b.objection - !a.objection || a.cost - b.cost;
}

function amount(metric, value) {
  if (metric === "age" || metric === "interval") return format.period(value);
  return metric === "loss" ? format.finePercent(value) : format.number(value);
}

/** Why a policy is not met, and the nearest that would be. */
export function shortfallOf({ groups, counteroffer: offer }) {
  const reasons = groups
    .filter(({ shortfall }) => shortfall)
    .slice(0, MAX_GROUPS)
    .map(({ group, shortfall }) => (group ? `${group}: ${shortfall}` : shortfall));
  const nearest = offer
    ? `The nearest that can be met is ${offer.changes.join(", ")}:`
    : "There is no counteroffer: no threshold would help.";
  return [
    element("p", element("b", "The policy is not met: "), `${reasons.join("; ")}.`),
    element("p", nearest),
    offer && element("pre", offer.text),
  ];
}
