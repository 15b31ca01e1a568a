// Says what came of the reader's last change, at the foot of the screen, for as long as it holds.

import { ApiError } from "./api.js";
import { button, byId, element, fill } from "./dom.js";
import { sentence } from "./format.js";

const SHOWN_MS = { plain: 8000, warned: 30_000 };

let timer;
// The query that the notice is about, as the change left it, and when that was.
let subject = null;

export const wordsOf = (problem) => sentence(problem.cause ?? problem.message);

function dismiss() {
  clearTimeout(timer);
  subject = null;
  byId("notice").replaceChildren();
}

/** `change` is the gateway's answer to a change of a query. */
export function showNotice(outcome, { warnings = [], query, control }) {
  dismiss();
  const said = warnings.map((warning) => element("p.banner", wordsOf(warning)));
  const words = element("div", outcome && element("p", outcome), ...said);
  fill(byId("notice"), words, button("button.small", dismiss, "Dismiss"));
  if (query) subject = { query, state: control?.state, shownMs: performance.now() };
  timer = setTimeout(dismiss, said.length ? SHOWN_MS.warned : SHOWN_MS.plain);
}

/** Takes the notice down if a status, asked for at `askedMs`, shows that its query has moved on. */
export function checkNotice({ queries, control }, askedMs) {
  if (!subject || askedMs < subject.shownMs) return;
  const { name, text } = subject.query;
  const hasSameText = queries.some((each) => each.name === name && each.text === text);
  const state = control.find((each) => each.query === name)?.state;
  if (!hasSameText || state !== subject.state) dismiss();
}

/** Makes a change, and shows its outcome, or why it was refused. Says whether it was made. */
export async function attempt(change, outcome = "") {
  try {
    const answer = await change();
    if (outcome) showNotice(outcome, answer);
    else dismiss();
    return true;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    showNotice("", { warnings: [error.problem] });
    return false;
  }
}
