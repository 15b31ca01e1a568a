// Keeps the page in step with the gateway, and says so when it cannot.

import { Alarms } from "./alarms.js";
import * as api from "./api.js";
import { CameraCard } from "./camera-card.js";
import { KeyedList, byId, fill } from "./dom.js";
import { Editor } from "./editor.js";
import { Fleet } from "./fleet.js";
import * as format from "./format.js";
import { showOverview } from "./overview.js";
import { QueryCard } from "./query-card.js";
import { Timeline } from "./timeline.js";

const PAUSE_MS = 1000;
// A large fleet on a small machine is asked less often, so that watching does not slow ingest.
const PAUSE_PER_WORK = 4;

const alarms = new Alarms(refreshSoon);
const fleet = new Fleet(refreshSoon);
const timeline = new Timeline(refreshSoon);
const editor = new Editor(refreshSoon);
const edit = (query) => editor.open(query);
const cards = new KeyedList(byId("cards"), (name) => new QueryCard(name, edit, refreshSoon));
const cameraCards = new KeyedList(byId("camera-cards"), (name) => new CameraCard(name));

let cursor = "";
let heardMs = null;
let wake = () => {};

function refreshSoon() {
  wake();
}

async function refresh() {
  // In this order: news that follows the status holds nothing from an older text of a query.
  const status = await api.status();
  const news = await api.news(cursor);
  heardMs = Date.now();
  showSignIn(false);
  if (status.broker_connected) {
    showConnection("online", "Live");
  } else {
    showConnection("lost", "No broker", "The gateway has lost its broker, and keeps trying.");
  }
  showOverview(status);
  await fleet.show(status);
  editor.sources = status.sources;
  byId("no-queries").hidden = status.queries.length > 0;
  const spanMs = byId("span").value * format.HOUR_MS;
  const arranged = cards.arrange(status.queries.map((query) => query.name));
  const sources = new Map(status.sources.map((source) => [source.name, source]));
  const control = new Map(status.control.map((each) => [each.query, each]));
  arranged.forEach((card, at) => card.showControl(control.get(status.queries[at].name), sources));
  showCameras(status.cameras, sources);
  await Promise.all(
    arranged.map((card, at) => card.show(status.queries[at], status, news, spanMs)),
  );
  cursor = news.cursor;
  await alarms.show(status);
  await timeline.show(status);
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
  byId("forget-token").hidden = !api.hasToken();
  byId("token-refused").hidden = !(isNeeded && api.hasToken());
  if (appears) byId("token").focus();
}

function showFailure(error) {
  if (error.status === 401) {
    showConnection("locked", "Locked");
    showSignIn(true);
    return;
  }
  const age = heardMs ? ` What you see is from ${format.moment(heardMs)}.` : "";
  showConnection("away", "Disconnected", `${format.sentence(error.message)}.${age} Trying again.`);
}

async function keepRefreshing() {
  for (;;) {
    // Made before the work, so that a change during it is not slept through.
    const woken = new Promise((resolve) => (wake = resolve));
    let pauseMs = PAUSE_MS;
    try {
      const beganMs = performance.now();
      if (!document.hidden) await refresh();
      pauseMs = Math.max(pauseMs, PAUSE_PER_WORK * (performance.now() - beganMs));
    } catch (error) {
      if (!(error instanceof api.ApiError)) reportError(error);
      showFailure(error);
    }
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
byId("new-query").addEventListener("click", () => editor.open(null));
byId("span").addEventListener("change", refreshSoon);
byId("show-tiles").addEventListener("change", refreshSoon);
document.addEventListener("visibilitychange", refreshSoon);
keepRefreshing();
