/* A TelosB with no operating system: it reads the ADC, and speaks over USB at 4800 baud.
 *
 * The timer and the UART both run from the 32,768 Hz crystal, so the processor's own clock needs no
 * calibration, and is off between interrupts.
 */
#include <stddef.h>

#include "../bide.h"

extern volatile uint8_t IE2, IFG2, ME2, P3SEL, P5OUT, P5DIR, P6SEL, BCSCTL1, ADC12MCTL0;
extern volatile uint8_t U1CTL, U1TCTL, U1MCTL, U1BR0, U1BR1, U1RXBUF, U1TXBUF;
extern volatile uint16_t WDTCTL, TACTL, TACCTL0, TAR, TACCR0, ADC12CTL0, ADC12CTL1, ADC12MEM0;

/* The bits, by their names in TI's guide to the MSP430x1xx family. */
enum { URXIE1 = 0x10, UTXIFG1 = 0x20, URXE1 = 0x10, UTXE1 = 0x20 };
enum { SWRST = 0x01, CHAR = 0x10, SSEL0 = 0x10, XT2OFF = 0x80, RSEL_7 = 0x07 };
enum { TASSEL_1 = 0x100, MC_1 = 0x10, CCIE = 0x10, WDT_ARST_1000 = 0x5A0C };
enum { ADC12SC = 0x01, ENC = 0x02, ADC12ON = 0x10, REFON = 0x20, REF2_5V = 0x40, SHT0_8 = 0x800 };
enum { ADC12BUSY = 0x01, SHP = 0x200, SREF_1 = 0x10 };

enum { UART_PINS = 0xC0, LEDS = 0x70, GREEN_LED = 0x20, CHIP_TEMPERATURE_INPUT = 10 };
enum { BEATS_PER_SECOND = 4, BEAT_MS = 1000 / BEATS_PER_SECOND, FULL_SCALE = 4095 };

/* A reading is offset + count * gain / 65536. */
static const struct input {
    int32_t offset;
    uint32_t gain;
    uint8_t number;
} inputs[BIDE_CHANNELS] = BIDE_INPUTS;

static volatile uint8_t beats, beats_taken;
static volatile uint8_t ring[256], ring_end, ring_start;

/* Handlers are entered through these, which wake the main loop by changing the saved status. */
#define WAKING_INTERRUPT(vector, entry, handler)                                              \
    __attribute__((naked)) static void entry(void)                                            \
    {                                                                                         \
        __asm__("bic #0xF0, 0(r1)\n br #" #handler);                                          \
    }                                                                                         \
    __attribute__((section("__interrupt_vector_" #vector), used)) static void (*const entry##_at)( \
        void) = entry;

__attribute__((interrupt(0))) void on_beat(void)
{
    beats++;
}

/* A full ring loses the byte. The checksum then fails, and the gateway is asked again. */
__attribute__((interrupt(1))) void on_byte(void)
{
    uint8_t byte = U1RXBUF, next = ring_end + 1;
    if (next != ring_start) {
        ring[ring_end] = byte;
        ring_end = next;
    }
}

WAKING_INTERRUPT(6, enter_beat, on_beat)
WAKING_INTERRUPT(3, enter_byte, on_byte)

void bide_send(uint8_t byte)
{
    while (!(IFG2 & UTXIFG1)) {
    }
    U1TXBUF = byte;
    WDTCTL = WDT_ARST_1000;
}

static uint16_t convert(uint8_t input)
{
    ADC12MCTL0 = SREF_1 | input;
    ADC12CTL0 |= ENC | ADC12SC;
    while (ADC12CTL1 & ADC12BUSY) {
    }
    ADC12CTL0 &= ~ENC;
    return ADC12MEM0;
}

/* Randomness comes from the ADC's noise, and the drift between its oscillator and the crystal. */
uint32_t bide_random(void)
{
    uint32_t mixed = 0;
    for (uint16_t left = 256; left; left--)
        mixed = mixed * 69069 + convert(CHIP_TEMPERATURE_INPUT) + TAR;
    return mixed;
}

static void start_peripherals(void)
{
    BCSCTL1 = XT2OFF | RSEL_7; /* about 3 MHz */
    P5OUT = P5DIR = LEDS;      /* a high pin is a dark LED */
    P3SEL = UART_PINS;
    U1CTL = CHAR | SWRST;
    U1TCTL = SSEL0;
    /* With this modulation, 32,768 / 4,800. A divisor of 3, for 9600, meets TI's erratum US14. */
    U1BR0 = 6;
    U1BR1 = 0;
    U1MCTL = 0x77;
    ME2 = UTXE1 | URXE1;
    U1CTL = CHAR;
    IE2 = URXIE1;
    /* The reference stays on: it takes 17 ms to settle, and a mote on USB has power to spare. */
    P6SEL = BIDE_ANALOG_PINS;
    ADC12CTL0 = SHT0_8 | REF2_5V | REFON | ADC12ON;
    ADC12CTL1 = SHP;
    TACCR0 = 32768u / BEATS_PER_SECOND - 1;
    TACCTL0 = CCIE;
    TACTL = TASSEL_1 | MC_1;
}

/* Sleep, passing received bytes to the core. Timer beats that passed during a step count too. */
static void wait_beats(uint32_t count)
{
    while (count) {
        __asm__ volatile("dint\n nop" ::: "memory");
        if (beats == beats_taken && ring_start == ring_end)
            __asm__ volatile("bis #0xD8, r2" ::: "memory"); /* interrupts on, and LPM3 */
        __asm__ volatile("eint" ::: "memory");
        for (; ring_start != ring_end; ring_start++)
            bide_receive(ring[ring_start]);
        if (beats != beats_taken) {
            WDTCTL = WDT_ARST_1000;
            beats_taken++;
            count--;
        }
    }
}

static int32_t sample(const struct input *input)
{
    uint16_t count = convert(input->number);
    if (count == FULL_SCALE)
        return BIDE_OUT_OF_RANGE;
    return input->offset + (int32_t)((count * input->gain + 0x8000) >> 16);
}

int main(void)
{
    start_peripherals();
    wait_beats(BEATS_PER_SECOND); /* for the crystal and the reference to settle */
    bide_step(NULL);
    wait_beats(BEATS_PER_SECOND); /* for the plan */
    for (;;) {
        int32_t readings[BIDE_CHANNELS];
        P5OUT = LEDS & ~GREEN_LED;
        for (uint8_t channel = 0; channel < BIDE_CHANNELS; channel++)
            readings[channel] = sample(inputs + channel);
        bide_step(readings);
        P5OUT = LEDS;
        wait_beats(BIDE_EVERY_MS / BEAT_MS);
    }
}
