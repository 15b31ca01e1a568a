// Usage: node board.mjs IMAGE USB_FD UART_FD [skip-sleep]
//
// A board around the chip. Its USB console and UART 1 are the two file descriptors. Each time that
// it goes to sleep it prints a line of JSON. A line on standard input cuts the power for a moment,
// and the end of standard input ends the program.

import { readFileSync, readSync, writeSync } from "node:fs";
import { setImmediate, setTimeout } from "node:timers/promises";

import { bme280Registers } from "./bme280.mjs";
import { Chip, FLASH_BYTES } from "./chip.mjs";

// At 115,200 baud.
const UART_BYTES_A_MS = 11;
const FULL_VOLTS = 4.2;

const [image, usbFd, uartFd, skipsSleep] = process.argv.slice(2);

class Board {
  starts = 0;

  constructor() {
    this.flash = Buffer.alloc(FLASH_BYTES, 0xff);
    readFileSync(image).copy(this.flash);
    this.powerOn();
  }

  powerOn() {
    this.poweredAtMs = performance.now();
    this.sensor = bme280Registers();
    this.boot({ ram: [], clockMs: 0, hasSlept: false });
  }

  boot(kept) {
    if (!kept.hasSlept) this.starts++;
    this.kept = kept;
    this.chip = new Chip({ ...kept, flash: this.flash, sensor: this.sensor }, this);
    // Each start finds the battery lower, so that a test can tell their readings apart.
    this.chip.setBatteryVolts(FULL_VOLTS - this.starts / 10);
    this.lightSleepEndMs = 0;
    this.onMain();
  }

  /** Stops the chip. The main loop then calls `next`. */
  halt(next) {
    this.chip.isRunning = false;
    this.flash = this.chip.rp2040.flash.subarray(0, FLASH_BYTES);
    this.next = next;
  }

  get clockMs() {
    return this.kept.clockMs + this.chip.elapsedMs;
  }

  onMain() {
    this.countedFrom = this.chip.instructions;
    this.sentBytes = 0;
  }

  onReset(sleepMs = 0) {
    const clockMs = this.clockMs + sleepMs;
    this.halt(() => this.boot({ ram: this.chip.rp2040.sram, clockMs, hasSlept: sleepMs > 0 }));
  }

  onSleep(kind, lengthMs) {
    const instructions = this.chip.instructions - this.countedFrom;
    const { starts, clockMs, sentBytes } = this;
    console.log(JSON.stringify({ kind, lengthMs, starts, clockMs, instructions, sentBytes }));
    this.onMain();
    if (kind === "deep") this.onReset(lengthMs);
    else this.lightSleepEndMs = this.clockMs + lengthMs;
  }

  onConsole(bytes) {
    write(usbFd, bytes);
  }

  onUart(byte) {
    this.sentBytes++;
    write(uartFd, Buffer.of(byte));
  }

  async run() {
    for (;;) {
      const asleepMs = this.lightSleepEndMs - this.clockMs;
      if (asleepMs >= 1) await this.catchUp();
      const idleMs = this.chip.run(Math.max(1, Math.min(asleepMs, 100)));
      this.receive();
      // A chip that waits for its peers does so in real time, or they would seem slow to it.
      await (idleMs > 0.5 && asleepMs < 1 ? setTimeout(1) : setImmediate());
      if (!this.chip.isRunning) {
        this.next();
        await this.catchUp();
      }
    }
  }

  /** The chip runs slower than a real one, and makes up for that by sleeping less. */
  async catchUp() {
    const aheadMs = this.clockMs - (performance.now() - this.poweredAtMs);
    if (aheadMs > 0 && !skipsSleep) await setTimeout(aheadMs);
  }

  receive() {
    const { usb, uart, isUsbUp } = this.chip;
    const usbRoom = isUsbUp ? usb.txFIFO.size - usb.txFIFO.itemCount : 0;
    for (const byte of read(usbFd, usbRoom)) usb.sendSerialByte(byte);
    for (const byte of read(uartFd, UART_BYTES_A_MS)) uart.feedByte(byte);
  }
}

function read(fd, most) {
  const buffer = Buffer.alloc(most);
  return buffer.subarray(0, unlessBlocked(() => readSync(Number(fd), buffer)) ?? 0);
}

/** What nobody reads is lost, as on a wire. */
function write(fd, bytes) {
  unlessBlocked(() => writeSync(Number(fd), bytes));
}

function unlessBlocked(action) {
  try {
    return action();
  } catch (error) {
    if (error.code !== "EAGAIN") throw error;
  }
}

const board = new Board();
process.stdin.on("data", () => board.halt(() => board.powerOn()));
process.stdin.on("end", () => process.exit());
await board.run();
