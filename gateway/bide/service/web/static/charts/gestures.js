// Turns a mouse and fingers on a plot into times to read, and into ranges to show.
// One finger reads, and two pinch and pan. A mouse reads, pans by dragging, and zooms by its wheel.

// How far from a brief alarm, in pixels, still counts as pointing at it.
const REACH = { touch: 16, other: 3 };
const LEAST_DRAG = 4;
const ZOOM_PER_WHEEL_PIXEL = 0.005;
const MOST_WHEEL_PIXELS = 100;

/** A range that is `factor` times as long, about its middle or another time that stays put. */
export function zoomed([fromMs, toMs], factor, aboutMs = (fromMs + toMs) / 2) {
  return [fromMs, toMs].map((timeMs) => aboutMs + (timeMs - aboutMs) * factor);
}

export class Gestures {
  #element;
  #plot;
  // Where each pressed pointer is, by its id.
  #pressed = new Map();
  // The range and the pointers when the drag or the pinch began.
  #grip = null;

  /** `plot` has `range()`, `area()` and `point(timeMs, reachMs)`, and perhaps `move(range)`. */
  constructor(element, plot) {
    this.#element = element;
    this.#plot = plot;
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#drag(event));
    element.addEventListener("pointerup", (event) => this.#release(event));
    element.addEventListener("pointercancel", (event) => {
      // The browser has taken the finger, to scroll the page.
      this.#release(event);
      plot.point(null);
    });
    element.addEventListener("pointerleave", (event) => {
      if (event.pointerType !== "touch") plot.point(null);
    });
    element.addEventListener("wheel", (event) => this.#turn(event), { passive: false });
  }

  #press(event) {
    if (event.button !== 0) return;
    this.#element.setPointerCapture(event.pointerId);
    // So that a touch elsewhere ends the readout.
    this.#element.focus({ preventScroll: true, focusVisible: false });
    this.#pressed.set(event.pointerId, event.clientX);
    const grips = this.#plot.move && (event.pointerType !== "touch" || this.#pressed.size > 1);
    if (grips) this.#grip = { range: this.#plot.range(), hasMoved: false, ...this.#spread() };
    this.#read(event);
  }

  #release(event) {
    this.#pressed.delete(event.pointerId);
    if (this.#grip && this.#pressed.size < 2) this.#pressed.clear();
    this.#grip = null;
  }

  #drag(event) {
    if (this.#pressed.has(event.pointerId)) this.#pressed.set(event.pointerId, event.clientX);
    else if (event.pointerType === "touch") return;
    if (!this.#grip) return this.#read(event);
    const [grip, now] = [this.#grip, this.#spread()];
    const travel = Math.abs(now.middle - grip.middle) + Math.abs(now.width - grip.width);
    grip.hasMoved ||= travel >= LEAST_DRAG;
    if (!grip.hasMoved) return;
    const heldMs = this.#timeAt(grip.middle, grip.range);
    const range = zoomed(grip.range, grip.width / now.width, heldMs);
    const shiftMs = heldMs - this.#timeAt(now.middle, range);
    this.#plot.point(null);
    this.#plot.move(range.map((timeMs) => timeMs + shiftMs));
  }

  /** A plain wheel scrolls the page. A pinch on a touchpad comes as Ctrl and the wheel. */
  #turn(event) {
    if (!this.#plot.move || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    const pixels = Math.max(-MOST_WHEEL_PIXELS, Math.min(MOST_WHEEL_PIXELS, event.deltaY));
    const [range, factor] = [this.#plot.range(), Math.exp(pixels * ZOOM_PER_WHEEL_PIXEL)];
    this.#plot.move(zoomed(range, factor, this.#timeAt(event.clientX, range)));
  }

  #read({ clientX, pointerType }) {
    const range = this.#plot.range();
    const timeMs = this.#timeAt(clientX, range);
    const reachMs = this.#timeAt(clientX + (REACH[pointerType] ?? REACH.other), range) - timeMs;
    this.#plot.point(Math.max(range[0] + 1, Math.min(range[1], timeMs)), reachMs);
  }

  /** Fingers that are one above the other count as a finger's width apart. */
  #spread() {
    const [left, right] = [Math.min(...this.#pressed.values()), Math.max(...this.#pressed.values())];
    return { middle: (left + right) / 2, width: Math.max(right - left, 2 * REACH.touch) };
  }

  #timeAt(clientX, [fromMs, toMs]) {
    const { left, width } = this.#plot.area();
    return fromMs + ((clientX - left) / width) * (toMs - fromMs);
  }
}
