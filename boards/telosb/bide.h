/* Bide's agent for motes. Compile bide.c beside the bide_tables.h that `bide flash` writes.
 *
 * Neither call may interrupt the other, so make neither from an interrupt handler.
 */
#ifndef BIDE_H
#define BIDE_H

#include <stdint.h>

#include "bide_tables.h"

/* Pass one of these codes in place of a reading that is unusable. */
#define BIDE_MISSING INT32_C(0x400000)
#define BIDE_FAILED (BIDE_MISSING + 1)
#define BIDE_NOT_FINITE (BIDE_MISSING + 2)
#define BIDE_OUT_OF_RANGE (BIDE_MISSING + 3)
#define BIDE_EXPIRED (BIDE_MISSING + 4)

/* Call every BIDE_EVERY_MS, with a reading for each channel in units of 10^-decimals.
 * A first call with NULL only announces the mote, so that its first window can follow the plan. */
void bide_step(const int32_t *readings);

/* Call with each byte that comes down the line. It never calls bide_send. */
void bide_receive(uint8_t byte);

/* The program supplies these two. The second is called once, and should differ between boots. */
void bide_send(uint8_t byte);
uint32_t bide_random(void);

#endif
