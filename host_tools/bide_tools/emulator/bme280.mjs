// A BME280 on two GPIO pins. It follows I²C bit by bit, because the driver uses SoftI2C.

import { GPIOPinState } from "rp2040js";

const ADDRESS = 0x76;
const CONTROL = 0xf4;
const DATA = 0xf7;
// The longest that one sample of each quantity takes, by section 9.1 of the data sheet.
const MEASURE_NANOS = 9.3e6;
// The worked example in section 3.12 of the data sheet of the BMP280, whose formulas this chip
// shares. It gives 25.08 °C and 1006.53 hPa. The humidity's figures are made up.
const TRIM = [27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000];
const MEASURED = [0x65, 0x5a, 0xc0, 0x7e, 0xed, 0x00, 0x75, 0x30];
const UNMEASURED = [0x80, 0, 0, 0x80, 0, 0, 0x80, 0];

/** The registers after power-on. They outlast the resets of the chip that reads them. */
export function bme280Registers() {
  const registers = Buffer.alloc(256);
  TRIM.forEach((value, index) => registers.writeUInt16LE(value & 0xffff, 0x88 + 2 * index));
  registers[0xa1] = 75;
  registers[0xd0] = 0x60;
  registers.set([0x6a, 0x01, 0x00, 0x13, 0x2b, 0x03, 0x1e], 0xe1);
  registers.set(UNMEASURED, DATA);
  return registers;
}

export function attachBme280(chip, sdaPin, sclPin, registers) {
  const measurement = chip.clock.createAlarm(() => registers.set(MEASURED, DATA));
  let pointer = 0;

  // Each value that these generators yield is the level that the device gives SDA for one clock
  // pulse. They are sent the level that the controller gave it.
  function* receive() {
    let byte = 0;
    for (let bit = 0; bit < 8; bit++) byte = (byte << 1) | (yield 1);
    return byte;
  }

  function* transfer() {
    const header = yield* receive();
    if (header >> 1 !== ADDRESS) return;
    yield 0;
    yield* header & 1 ? sendRegisters() : receiveRegisters();
  }

  function* sendRegisters() {
    let isLast = false;
    while (!isLast) {
      const byte = registers[pointer++ & 0xff];
      for (let bit = 7; bit >= 0; bit--) yield (byte >> bit) & 1;
      isLast = yield 1;
    }
  }

  function* receiveRegisters() {
    for (;;) {
      pointer = yield* receive();
      yield 0;
      registers[pointer] = yield* receive();
      if (pointer === CONTROL && registers[CONTROL] & 3) measurement.schedule(MEASURE_NANOS);
      yield 0;
    }
  }

  attachTarget(chip.gpio[sdaPin], chip.gpio[sclPin], transfer);
}

/** Runs `transfer` from each start condition, a bit for each clock pulse. */
function attachTarget(sda, scl, transfer) {
  const levelOf = (pin) => Number(pin.value !== GPIOPinState.Low);
  let bits = null;
  let driven = 1;
  let wasData = 1;
  let wasClock = 1;

  function follow() {
    const data = levelOf(sda);
    const clock = levelOf(scl);
    if (clock && wasClock && data !== wasData) {
      // SDA changes while the clock is high only for a stop (rising) or a start (falling).
      bits = data ? null : transfer();
      driven = 1;
    } else if (wasClock && !clock && bits) {
      driven = bits.next(data).value ?? 1;
    }
    [wasData, wasClock] = [data, clock];
    sda.setInputValue(Boolean(data && driven));
    scl.setInputValue(Boolean(clock));
  }

  sda.addListener(follow);
  scl.addListener(follow);
  follow();
}
