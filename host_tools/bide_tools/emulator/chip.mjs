// An RP2040 from one reset to the next, with the registers that rp2040.patch gives MicroPython.

import { randomInt } from "node:crypto";
import { BasePeripheral, ConsoleLogger, LogLevel, RP2040, USBCDC } from "rp2040js";

import { attachBme280 } from "./bme280.mjs";
import { installBootRom } from "./boot_rom.mjs";

export const FLASH_BYTES = 2 * 1024 * 1024;

// It follows the 256 bytes of the second-stage bootloader, which only sets up the flash chip.
const VECTOR_TABLE = 0x10000100;
// rp2040js keys its peripherals by their addresses, less the last three digits.
const WATCHDOG = 0x40058;
const RING_OSCILLATOR = 0x40060;
const LENT = 0x40070;
const RANDOM_BIT = 0x1c;
const [DEEP_SLEEP_MS, LIGHT_SLEEP_MS, HAS_SLEPT, BOOTED_AT_MS, MAIN_STARTS] = [0, 4, 8, 12, 16];
const UART_TX_INTERRUPT = 1 << 5;
// The ADC has 12 bits for 3.3 V, and the battery is behind a divider that halves it.
const COUNTS_A_BATTERY_VOLT = 4096 / 3.3 / 2;

class Registers extends BasePeripheral {
  constructor(chip, readers, writers) {
    super(chip, "registers");
    this.readUint32 = (offset) => readers[offset]?.() ?? 0xffffffff;
    this.writeUint32 = (offset, value) => writers[offset]?.(value);
  }
}

/**
 * `kept` is what outlasts a reset: `flash`, `ram`, `sensor`, `clockMs` and `hasSlept`.
 * `listener` has `onMain`, `onSleep`, `onReset`, `onConsole` and `onUart`.
 */
export class Chip {
  instructions = 0;
  isRunning = true;
  isUsbUp = false;

  constructor(kept, listener) {
    const chip = (this.rp2040 = new RP2040());
    chip.logger = new ConsoleLogger(LogLevel.Error, false);
    chip.flash.set(kept.flash);
    chip.sram.set(kept.ram);
    installBootRom(chip);
    chip.peripherals[RING_OSCILLATOR] = new Registers(chip, { [RANDOM_BIT]: () => randomInt(2) }, {});
    chip.peripherals[LENT] = new Registers(
      chip,
      { [HAS_SLEPT]: () => Number(kept.hasSlept), [BOOTED_AT_MS]: () => Math.round(kept.clockMs) },
      {
        [MAIN_STARTS]: () => listener.onMain(),
        [LIGHT_SLEEP_MS]: (lengthMs) => listener.onSleep("light", lengthMs),
        [DEEP_SLEEP_MS]: (lengthMs) => listener.onSleep("deep", lengthMs),
      },
    );
    chip.peripherals[WATCHDOG].onWatchdogTrigger = () => listener.onReset();

    this.usb = new USBCDC(chip.usbCtrl);
    this.usb.onDeviceConnected = () => (this.isUsbUp = true);
    this.usb.onSerialData = (bytes) => listener.onConsole(bytes);
    this.uart = connectUart(chip, (byte) => listener.onUart(byte));
    attachBme280(chip, 4, 5, kept.sensor);

    chip.core.VTOR = VECTOR_TABLE;
    chip.core.reset();
  }

  setBatteryVolts(volts) {
    this.rp2040.adc.channelValues[0] = Math.round(volts * COUNTS_A_BATTERY_VOLT);
  }

  get elapsedMs() {
    return this.rp2040.clock.nanos / 1e6;
  }

  /** Runs for a length of the chip's time, and gives how much of that it waited for an interrupt. */
  run(lengthMs) {
    const { rp2040 } = this;
    const { core, clock } = rp2040;
    const endNanos = clock.nanos + lengthMs * 1e6;
    let idleNanos = 0;
    while (this.isRunning && clock.nanos < endNanos) {
      if (core.waiting) {
        const nanos = Math.min(clock.nanosToNextAlarm || Infinity, endNanos - clock.nanos);
        idleNanos += nanos;
        clock.tick(nanos);
      } else {
        this.instructions++;
        clock.tick((core.executeInstruction() * 1e9) / rp2040.clkSys);
      }
    }
    return idleNanos / 1e6;
  }
}

function connectUart(chip, onByte) {
  const uart = chip.uart[1];
  // rp2040js holds the transmit interrupt for ever. A real UART raises it once its FIFO has drained.
  uart.checkInterrupts = () => {
    chip.setInterrupt(uart.irq, Boolean(uart.interruptStatus & uart.interruptMask));
  };
  uart.onByte = (byte) => {
    onByte(byte);
    uart.interruptStatus |= UART_TX_INTERRUPT;
    uart.checkInterrupts();
  };
  return uart;
}
