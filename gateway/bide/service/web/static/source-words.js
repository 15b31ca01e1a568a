// How the fleet table and a source's page both describe a source.

import { element } from "./dom.js";
import * as format from "./format.js";

const DUTIES = { awake: "full rate", paced: "paced", standby: "standby" };

export const TROUBLES = {
  lost: "Lost",
  twin: "Two boards",
  rejected: "Rejected readings",
  battery: "Low battery",
  clock: "Wrong clock",
};

export const addressOf = (name) => `#${new URLSearchParams({ source: name })}`;
export const value = (number, unit) => `${format.number(number)} ${unit ?? ""}`.trim();

export function describe({ kind, on_change, every_ms, tags, dormant, clock, firmware }) {
  const timing = on_change ? "on change" : every_ms && `every ${format.period(every_ms)}`;
  const labels = Object.entries(tags).map(([key, text]) => `${key}=${text}`);
  const version = firmware?.version && `version ${firmware.version}`;
  const facts = [kind, timing, version, update(firmware?.update), dormant && "dormant", clock && `clock ${clock}`, ...labels];
  return facts.filter(Boolean).join(" · ");
}

function update(progress) {
  if (!progress || ["installed", "cancelled"].includes(progress.stage)) return null;
  if (progress.stage === "sending") return `update ${progress.percent}% sent`;
  return `update ${progress.stage}` + (progress.reason ? `: ${progress.reason}` : "");
}

export function state(source) {
  const badge = element("span.state", format.stateOf(source));
  badge.dataset.state = format.stateOf(source);
  return badge;
}

export const heard = (source, nowMs) =>
  source.heard ? `heard ${format.ago(nowMs - Date.parse(source.heard))}` : "unheard";

export function duty({ duty: order, confirmed, pinned, serves }) {
  const facts = [DUTIES[order], confirmed === false && "unconfirmed", pinned && "pinned"];
  const served = serves.length > 0 && element("small", `serves ${serves.join(", ")}`);
  return [facts.filter(Boolean).join(", "), served];
}

export function share(fraction) {
  if (fraction === null) return [];
  const bar = element("progress");
  bar.value = fraction;
  bar.ariaHidden = "true";
  return [format.share(fraction), bar];
}

export function battery({ battery: level, battery_low: isLow }) {
  if (!isLow) return level;
  return element("span.problem", level === "low" ? level : `${level}, low`);
}
