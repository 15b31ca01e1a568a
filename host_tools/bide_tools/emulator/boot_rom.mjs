// A stand-in for the RP2040's boot ROM, with only the flash functions that the SDK looks up in it.
// Section 2.8.3 of the RP2040 data sheet has the addresses and the two-letter codes.

const LOOKUP_POINTER = 0x18;
const FIRST_STUB = 0x100;
const STUB_BYTES = 4;
const BKPT = 0xbe00;
const BX_LR = 0x4770;

const nothing = () => {};

export function installBootRom(chip) {
  const functions = {
    lookup(_table, code) {
      const name = String.fromCharCode(code & 0xff, code >> 8);
      if (!names.includes(name)) throw new Error(`the boot ROM has no function ${name}`);
      chip.core.registers[0] = thumbAddress(names.indexOf(name));
    },
    RE(offset, length) {
      chip.flash.fill(0xff, offset, offset + length);
    },
    RP(offset, source, length) {
      // Programming can only clear bits.
      for (let at = 0; at < length; at++) chip.flash[offset + at] &= chip.readUint8(source + at);
    },
    // These connect the flash, leave and enter execute-in-place, and flush its cache.
    IF: nothing,
    EX: nothing,
    CX: nothing,
    FC: nothing,
  };
  const names = Object.keys(functions);

  // Each function is a breakpoint that carries its index, and then a return.
  const halfwords = new Uint16Array(chip.bootrom.buffer);
  halfwords[LOOKUP_POINTER / 2] = thumbAddress(names.indexOf("lookup"));
  names.forEach((_, index) => halfwords.set([BKPT | index, BX_LR], thumbAddress(index) >> 1));
  chip.onBreak = (index) => {
    const place = chip.core.PC;
    if (place >= chip.bootrom.byteLength) throw new Error(`the chip halted at ${place.toString(16)}`);
    functions[names[index]](...chip.core.registers.slice(0, 3));
  };
}

function thumbAddress(index) {
  return FIRST_STUB + STUB_BYTES * index + 1;
}
