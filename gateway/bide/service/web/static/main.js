// Keeps the page in step with the gateway, and says so when it cannot.

import { Alarms } from "./alarms.js";
import * as api from "./api.js";
import { CameraCard } from "./camera-card.js";
import { KeyedList, byId, fill } from "./dom.js";
import { Editor } from "./editor.js";
import { Fleet } from "./fleet.js";
import * as format from "./format.js";
import { checkNotice } from "./notice.js";
import { showOverview } from "./overview.js";
import { QueryCard } from "./query-card.js";
import { Report } from "./report.js";
import { Span } from "./span.js";
import { Timeline } from "./timeline.js";
import { setZone } from "./zone.js";

const PAUSE_MS = 1000;
// A large fleet on a small machine is asked less often, so that watching does not slow ingest.
const PAUSE_PER_WORK = 4;
const LONGEST_PAUSE_MS = 4000;
// A frozen gateway refuses nothing. It only stays silent.
const PATIENCE_MS = 4000;

const alarms = new Alarms(refreshSoon);
const fleet = new Fleet(refreshSoon);
const timeline = new Timeline(refreshSoon);
const report = new Report();
const span = new Span(() => shownCards.forEach((card) => card.charts.follow()));
const editor = new Editor((name) => {
  soughtName = name;
  refreshSoon();
});
const edit = (query) => editor.open(query);
const cards = new KeyedList(byId("cards"), (name) => new QueryCard(name, span, edit, refreshSoon));
const cameraCards = new KeyedList(byId("camera-cards"), (name) => new CameraCard(name));

let shownCards = [];
// The query that the reader has just added, until its card has been brought into view.
let soughtName = null;
let cursor = "";
let heardMs = null;
let wake = () => {};

function refreshSoon() {
  wake();
}

async function refresh() {
  const askedMs = performance.now();
  // In this order: news that follows the status holds nothing from an older text of a query.
  const status = await api.status();
  const news = await api.news(cursor);
  heardMs = Date.now();
  setZone(status.timezone);
  span.tick(Date.parse(status.now));
  showSignIn(false);
  checkNotice(status, askedMs);
  if (status.broker_connected) {
    showConnection("online", "Live");
  } else {
    showConnection("lost", "No broker", "The gateway has lost its broker, and keeps trying.");
  }
  showOverview(status);
  await fleet.show(status);
  editor.sources = status.sources;
  const sources = new Map(status.sources.map((source) => [source.name, source]));
  showQueries(status, sources, news);
  showCameras(status.cameras, sources);
  cursor = news.cursor;
  await alarms.show(status);
  await timeline.show(status);
}

function showQueries({ queries, control, fleet: { count } }, sources, news) {
  byId("no-queries").hidden = queries.length > 0;
  byId("span-bar").hidden = queries.length === 0;
  shownCards = cards.arrange(queries.map((query) => query.name));
  queries.forEach((query, at) => {
    const card = shownCards[at];
    const plan = control.find((each) => each.query === query.name);
    card.show(query, plan, sources);
    card.charts.show(query, count, news);
    if (query.name !== soughtName) return;
    card.element.scrollIntoView();
    soughtName = null;
  });
}

function showCameras(cameras, sources) {
  byId("cameras").hidden = byId("to-cameras").hidden = cameras.length === 0;
  cameraCards
    .arrange(cameras.map((camera) => camera.name))
    .forEach((card, at) => card.show(cameras[at], sources.get(cameras[at].name)));
}

function showConnection(state, label, trouble = "") {
  document.body.dataset.connection = byId("connection").dataset.state = state;
  fill(byId("connection"), label);
  fill(byId("trouble"), trouble);
  byId("trouble").hidden = !trouble;
}

function showSignIn(isNeeded) {
  const appears = isNeeded && byId("sign-in").hidden;
  byId("sign-in").hidden = !isNeeded;
  byId("dashboard").hidden = byId("sections").hidden = isNeeded;
  byId("forget-token").hidden = isNeeded || !api.hasToken();
  byId("token-refused").hidden = !(isNeeded && api.hasToken());
  if (appears) byId("token").focus();
}

function showFailure(error) {
  if (error.status === 401) {
    showConnection("locked", "Locked");
    showSignIn(true);
    return;
  }
  showAbsence("Disconnected", format.sentence(error.message));
}

function showAbsence(label, cause) {
  const age = heardMs ? ` What you see is from ${format.moment(heardMs)}.` : "";
  showConnection("away", label, `${cause}.${age} Trying again.`);
}

function showSilence() {
  if (document.body.dataset.connection === "away") return;
  showAbsence("Not answering", "The gateway is not answering");
}

async function keepRefreshing() {
  for (;;) {
    // Made before the work, so that a change during it is not slept through.
    const woken = new Promise((resolve) => (wake = resolve));
    let pauseMs = PAUSE_MS;
    const watchdog = setTimeout(showSilence, PATIENCE_MS);
    try {
      const beganMs = performance.now();
      if (!document.hidden) await refresh();
      pauseMs = Math.max(pauseMs, PAUSE_PER_WORK * (performance.now() - beganMs));
    } catch (error) {
      if (!(error instanceof api.ApiError)) reportError(error);
      showFailure(error);
    }
    clearTimeout(watchdog);
    pauseMs = Math.min(pauseMs, LONGEST_PAUSE_MS);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pauseMs))]);
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setToken(byId("token").value.trim());
  event.target.reset();
  refreshSoon();
});
byId("forget-token").addEventListener("click", () => {
  api.setToken(null);
  location.reload();
});
api.watchToken(() => location.reload());
byId("new-query").addEventListener("click", () => editor.open(null));
byId("open-report").addEventListener("click", () => report.open(span.nowMs));
byId("show-tiles").addEventListener("change", refreshSoon);
document.addEventListener("visibilitychange", refreshSoon);
keepRefreshing();
