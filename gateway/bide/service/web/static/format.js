// Numbers and times in words, in the reader's own locale and the gateway's time zone.

import { dateOf, isMidnight, zone } from "./zone.js";

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

const UNITS = [
  ["d", DAY_MS],
  ["h", HOUR_MS],
  ["min", MINUTE_MS],
  ["s", SECOND_MS],
];
const BYTE_UNITS = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1e3],
  ["B", 1],
];

const numbers = (options) => new Intl.NumberFormat(undefined, options).format;

function times(options) {
  const byZone = {};
  return (timeMs) =>
    (byZone[zone] ??= new Intl.DateTimeFormat(undefined, { ...options, timeZone: zone })).format(
      timeMs,
    );
}

const fiveDigits = numbers({ maximumSignificantDigits: 5 });
const scientific = numbers({ notation: "scientific", maximumSignificantDigits: 4 });
const threeDigits = numbers({ maximumSignificantDigits: 3 });
const twoDecimals = numbers({ maximumFractionDigits: 2 });
const twoDigits = numbers({ maximumSignificantDigits: 2 });

export const count = numbers({ maximumFractionDigits: 0 });
export const percent = numbers({ style: "percent" });
export const finePercent = numbers({ style: "percent", maximumFractionDigits: 2 });
export const share = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const tick = numbers({ maximumSignificantDigits: 12 });
export const month = times({ month: "short", year: "numeric" });
export const day = times({ month: "short", day: "numeric" });
export const minute = times({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const second = times({ timeStyle: "medium", hourCycle: "h23" });
export const moment = (timeMs) => `${day(timeMs)}, ${second(timeMs)}`;

const weekday = times({ weekday: "short", month: "short", day: "numeric" });
const fullDate = times({ dateStyle: "medium" });

/** A window: by its dates if it is whole days, and otherwise with seconds only if it has any. */
export function stretch(startMs, endMs) {
  const date = Date.now() - startMs > 300 * DAY_MS ? fullDate : weekday;
  if (endMs - startMs > HOUR_MS && isMidnight(startMs) && isMidnight(endMs)) {
    const [first, last] = [startMs, endMs - 1].map(date);
    return first === last ? `${first}, all day` : `${first} – ${last}`;
  }
  const isRound = [startMs, endMs].every((timeMs) => timeMs % MINUTE_MS < SECOND_MS);
  const time = isRound && endMs - startMs >= SECOND_MS ? minute : second;
  const start = `${date(startMs)}, ${time(startMs)}`;
  if (dateOf(startMs) !== dateOf(endMs - 1)) return `${start} – ${date(endMs)}, ${time(endMs)}`;
  return time(startMs) === time(endMs) ? start : `${start}–${time(endMs)}`;
}

const isExtreme = (value) => Math.abs(value) >= 1e12 || (value !== 0 && Math.abs(value) < 1e-5);

export function number(value) {
  if (isExtreme(value)) return scientific(value);
  return Math.abs(value) >= 1000 ? twoDecimals(value) : fiveDigits(value);
}

export const margin = (value) => (isExtreme(value) ? scientific(value) : twoDigits(value));

/** No more decimals than the margin has: the rest would be noise. */
export function measured(value, marginOfValue) {
  if (!marginOfValue || isExtreme(value) || isExtreme(marginOfValue)) return number(value);
  const decimals = Math.max(0, 1 - Math.floor(Math.log10(marginOfValue)));
  return value.toLocaleString(undefined, { maximumFractionDigits: decimals });
}

export function bytes(size) {
  const [unit, scale] = BYTE_UNITS.find(([, each]) => size >= each) ?? BYTE_UNITS.at(-1);
  return `${threeDigits(size / scale)} ${unit}`;
}

/** Such as ["2 min", "30 s"], with null for a unit that it has none of. */
function partsOf(lengthMs) {
  const first = UNITS.findIndex(([, unitMs]) => lengthMs >= 2 * unitMs || lengthMs === unitMs);
  return UNITS.slice(first).map(([unit, unitMs]) => {
    const amount = unit === "s" ? lengthMs / unitMs : Math.floor(lengthMs / unitMs);
    lengthMs -= amount * unitMs;
    return amount > 0 ? `${tick(amount)} ${unit}` : null;
  });
}

const joined = (parts) => parts.filter(Boolean).join(" ") || "0 s";
const wholeSeconds = (lengthMs) => Math.round(lengthMs / SECOND_MS) * SECOND_MS;

/** A length that was measured, in its two largest units. */
export const duration = (lengthMs) => joined(partsOf(wholeSeconds(lengthMs)).slice(0, 2));
/** A length that was set, exactly. */
export const period = (lengthMs) =>
  lengthMs < SECOND_MS ? `${count(lengthMs)} ms` : joined(partsOf(Math.round(lengthMs)));
export const ago = (lengthMs) =>
  lengthMs < 2 * SECOND_MS ? "now" : `${partsOf(wholeSeconds(lengthMs))[0]} ago`;
export const words = (identifier) => identifier.replaceAll("_", " ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const total = (values) => values.reduce((sum, value) => sum + value, 0);

/** A node that has obeyed an order to stand by is more than asleep between two frames. */
export const stateOf = ({ state, duty, confirmed }) =>
  state === "asleep" && duty === "standby" && confirmed ? "standby" : state;

/** Puts "lab/2" before "lab/10". */
export const naturalOrder = new Intl.Collator(undefined, { numeric: true }).compare;

/** `{ stuck: 2, out_of_range: 5 }` gives `["5 out of range", "2 stuck"]`. */
export const tallies = (counts) =>
  Object.entries(counts)
    .sort(([, a], [, b]) => b - a)
    .map(([reason, tally]) => `${count(tally)} ${words(reason)}`);
