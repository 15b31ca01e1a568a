// The gateway's JSON API. The token goes in a header, so no other site can make a browser send it.

const TOKEN_KEY = "bide-token";
// Longer than the gateway waits for a camera's snapshot.
const TIMEOUT_MS = 15_000;
// A question about the past may have a month of readings to go through.
const LONG_TIMEOUT_MS = 600_000;

/** `status` is 0 when nothing answered. `problem` may have a `cause`, a `line` and a `column`. */
export class ApiError extends Error {
  constructor(status, problem) {
    super(problem.message);
    this.status = status;
    this.problem = problem;
  }
}

// A browser that blocks storage throws on the mere mention of it.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

let token = withStorage((storage) => storage.getItem(TOKEN_KEY));

export const hasToken = () => token !== null;

export function setToken(text) {
  token = text;
  withStorage((storage) =>
    text === null ? storage.removeItem(TOKEN_KEY) : storage.setItem(TOKEN_KEY, text),
  );
}

/** Calls back when another tab has given or forgotten the token. */
export function watchToken(onChange) {
  addEventListener("storage", ({ key }) => (key === TOKEN_KEY || key === null) && onChange());
}

/** A caller that gives a `signal`, with which to abort, is willing to wait long. */
async function ask(method, path, body, signal) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${token}`);
  let response, answer;
  try {
    const timeout = AbortSignal.timeout(signal ? LONG_TIMEOUT_MS : TIMEOUT_MS);
    signal = signal ? AbortSignal.any([signal, timeout]) : timeout;
    response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body), signal });
    const isFile = response.ok && response.headers.get("Content-Type") !== "application/json";
    answer = await (isFile ? response.blob() : response.json());
  } catch {
    throw new ApiError(0, { message: "the gateway does not answer" });
  }
  if (response.ok) return answer;
  throw new ApiError(response.status, answer.error ?? { message: `HTTP ${response.status}` });
}

const pathOf = (name) => `queries/${encodeURIComponent(name)}`;
const cameraPath = (name) => `cameras/${encodeURIComponent(name)}`;

export const status = () => ask("GET", "status?sources=few");
export const sources = (selection) => ask("GET", `sources?${new URLSearchParams(selection)}`);
export const source = (name) => ask("GET", `sources/show?${new URLSearchParams({ name })}`);
export const changeSource = (change, names) => ask("POST", `sources/${change}`, names);
export const readings = (span) => ask("GET", `readings/chart?${new URLSearchParams(span)}`);
export const news = (after) => ask("GET", `results?${new URLSearchParams({ after })}`);
export const query = (name) => ask("GET", pathOf(name));
export const results = (name, span, signal) =>
  ask("GET", `${pathOf(name)}/results?${new URLSearchParams(span)}`, undefined, signal);
export const chart = (name, span, signal) =>
  ask("GET", `${pathOf(name)}/chart?${new URLSearchParams(span)}`, undefined, signal);
export const draftChart = (question, signal) => ask("POST", "history/chart", question, signal);
export const trial = (question, signal) => ask("POST", "history/trial", question, signal);
export const report = (question, signal) =>
  ask("GET", `report?${new URLSearchParams(question)}`, undefined, signal);
export const explain = (name, text) => ask("POST", "explain", { name, text });
export const add = (name, text, since) => ask("POST", "queries", { name, text, since });
// These two are refused, with 412, unless the query still has the text that the reader saw.
export const revise = (name, text, seenText) =>
  ask("PUT", pathOf(name), { text, if_text: seenText });
export const remove = (name, seenText) =>
  ask("DELETE", `${pathOf(name)}?${new URLSearchParams({ if_text: seenText })}`);
export const accept = (name, text) => ask("POST", `${pathOf(name)}/accept`, { text });
export const preview = (name, text) => ask("POST", "control/preview", { name, text });
export const pin = (source, pinned) => ask("POST", "control/pins", { source, pinned });
export const decisions = (span) => ask("GET", `control/decisions?${new URLSearchParams(span)}`);
export const alarms = () => ask("GET", "alarms");
export const firings = (span) => ask("GET", `alarms/history?${new URLSearchParams(span)}`);
export const acknowledge = (id) => ask("POST", `alarms/${id}/ack`);
export const snooze = (id, duration) => ask("POST", `alarms/${id}/snooze`, { duration });
export const picture = (name) => ask("GET", `${cameraPath(name)}/picture`);
export const tiles = (name) => ask("GET", `${cameraPath(name)}/tiles`);
export const snapshot = (name) => ask("POST", `${cameraPath(name)}/snapshot`);
