// One camera: the picture as the gateway knows it, the tiles fetched, and what that has cost.

import * as api from "./api.js";
import { button, byId, element, fill } from "./dom.js";
import * as format from "./format.js";
import { wordsOf } from "./notice.js";
import { paint, paintTiles } from "./pictures.js";
import { showSnapshot } from "./snapshot.js";

export class CameraCard {
  #name;
  #picture = element("canvas");
  #tiles = element("canvas.tiles");
  #waiting = element("p.waiting", "No picture has come yet.");
  #view = element("div.view", this.#picture, this.#tiles);
  #caption = element("figcaption.quiet");
  #badge = element("span.badge");
  #bytes = element("dl.bytes");
  #facts = element("div.facts");
  #refusal = element("p.problem");
  #snap = button("button", () => this.#takeSnapshot(), "Snapshot");
  #loadedFor = null;
  #isLoading = false;

  constructor(name) {
    this.#name = name;
    this.#snap.ariaLabel = `Take a snapshot with ${name}`;
    this.#picture.role = "img";
    this.#picture.ariaLabel = `What the gateway knows of the view from ${name}`;
    this.#tiles.ariaHidden = "true";
    this.#refusal.role = "alert";
    this.#view.hidden = true;
    const head = element("header", element("h3", element("bdi", name)), this.#badge, this.#snap);
    const figure = element("figure", this.#waiting, this.#view, this.#caption);
    const details = element("div", this.#bytes, this.#facts, this.#refusal);
    this.element = element("article.card.camera", head, element("div.sides", figure, details));
    this.element.ariaLabel = name;
  }

  show(camera, source) {
    const { width, height, every_ms: everyMs } = camera;
    const badgeText = `${width}×${height}, every ${format.period(everyMs)}`;
    fill(this.#badge, source?.state === "lost" ? "lost" : width > 0 && badgeText);
    fill(this.#bytes, ...bytesOf(camera));
    fill(this.#facts, ...factsOf(camera));
    this.#tiles.hidden = !byId("show-tiles").checked;
    // Not awaited: a slow picture must not hold up the rest of the page.
    if (camera.last_ms !== this.#loadedFor && !this.#isLoading) this.#load(camera.last_ms);
  }

  async #load(lastMs) {
    this.#isLoading = true;
    try {
      const [jpeg, tiles] = await Promise.all([api.picture(this.#name), api.tiles(this.#name)]);
      await paint(this.#picture, jpeg);
      const [fetched, all] = paintTiles(this.#tiles, this.#picture, tiles);
      const share = `${format.count(fetched)} of ${format.count(all)} tiles fetched`;
      fill(this.#caption, `At ${format.second(tiles.time_ms)}; ${share}`);
      this.#waiting.hidden = true;
      this.#view.hidden = false;
      this.#loadedFor = lastMs;
    } catch (error) {
      // There is no picture yet, or the page is about to say that the gateway is away.
      if (!(error instanceof api.ApiError)) throw error;
    } finally {
      this.#isLoading = false;
    }
  }

  async #takeSnapshot() {
    if (this.#snap.ariaDisabled === "true") return;
    this.#snap.ariaDisabled = "true";
    fill(this.#refusal);
    try {
      await showSnapshot(this.#name, await api.snapshot(this.#name));
    } catch (error) {
      if (!(error instanceof api.ApiError)) throw error;
      fill(this.#refusal, `No snapshot: ${error.problem.message}.`);
    } finally {
      this.#snap.ariaDisabled = "false";
    }
  }
}

function bytesOf(camera) {
  const sent = camera.bytes_up + camera.bytes_down;
  const whole = camera.format === "grey" ? "whole frames" : "plain JPEG";
  const rows = [
    ["Sent, both ways", sent],
    [`As ${whole}, only on motion`, camera.bytes_gated],
    [`As ${whole}`, camera.bytes_jpeg],
  ];
  const most = Math.max(sent, camera.bytes_jpeg, 1);
  const share = camera.frames > 0 ? format.finePercent(sent / camera.bytes_jpeg) : "–";
  return [
    element("div", element("dt", `Bytes against ${whole}`), element("dd.big", share)),
    ...rows.map(([title, bytes]) => {
      const bar = element("progress");
      bar.value = bytes / most;
      bar.ariaHidden = "true";
      return element("div", element("dt", title), element("dd", format.bytes(bytes), bar));
    }),
  ];
}

function factsOf({ values, frames, shed, delay_ms: delayMs, problem }) {
  const seen = Object.entries(values).map(([field, value]) => {
    const shown = value === null ? "?" : format.number(value);
    return element("span.reading", element("span.quiet", `${field} `), shown);
  });
  const counts = `${format.count(frames)} frames, ${format.count(shed)} shed`;
  return [
    element("p", ...seen),
    element("p.quiet", `${counts}, delay ${format.period(delayMs)}`),
    problem && element("p.banner", wordsOf({ message: problem })),
  ];
}
