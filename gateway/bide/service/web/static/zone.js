// The gateway's time zone, in which its days begin and end. The page shows every time in it.
// A "wall time" is what a clock in that zone reads, written as if it were a time in UTC.

const DAY_MS = 86_400_000;

export let zone;
let clock;

export function setZone(timeZone) {
  if (timeZone === zone) return;
  clock = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  zone = timeZone;
}

function offsetAt(timeMs) {
  const [, sign, hours, minutes] = clock.format(timeMs).match(/GMT([+-])(\d\d):(\d\d)/) ?? [];
  return sign ? Number(`${sign}1`) * (hours * 60 + Number(minutes)) * 60_000 : 0;
}

export const toWall = (timeMs) => timeMs + offsetAt(timeMs);

/** Of a wall time that comes twice, the first. One that the clocks skip is moved forward. */
export function fromWall(wallMs) {
  const [before, after] = [-DAY_MS, DAY_MS].map((shiftMs) => wallMs - offsetAt(wallMs + shiftMs));
  return toWall(before) !== wallMs && toWall(after) === wallMs ? after : before;
}

/** As in "2026-03-01T06:30". */
export const wallText = (timeMs) => new Date(toWall(timeMs)).toISOString().slice(0, 16);
export const parseWall = (text) => fromWall(Date.parse(`${text}Z`));

/** As in "2026-03-01". */
export const dateOf = (timeMs) => wallText(timeMs).slice(0, 10);
export const startOf = (date) => fromWall(Date.parse(date));
export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
export const isMidnight = (timeMs) => dateOf(timeMs) !== dateOf(timeMs - 1);

setZone("UTC");
