/* Arithmetic beyond 32 bits, and the numbers that messages are made of. */

/* On a 16-bit processor, wide arithmetic costs far more code than a call. */
#define SHARED static __attribute__((noinline))

#define FRACTION_BITS 28
#define ONE (UINT32_C(1) << FRACTION_BITS)
#define CRC_START UINT32_C(0xFFFFFFFF)

/* Where `put` writes: to the outbox, or to the line. */
static void (*sink)(uint8_t byte);

/* Adds large * small to the sum. The loop runs once for each bit of `small`. */
SHARED void add_product(uint64_t *sum, uint32_t large, uint32_t small)
{
    uint64_t term = large;
    for (; small; small >>= 1, term += term)
        if (small & 1)
            *sum += term;
}

SHARED uint32_t shifted_product(uint32_t large, uint32_t small, uint8_t bits)
{
    uint64_t product = 0;
    add_product(&product, large, small);
    return (uint32_t)(product >> bits);
}

SHARED uint32_t times(uint32_t amount, uint32_t fraction)
{
    return shifted_product(fraction, amount, FRACTION_BITS);
}

/* Rounds down as Python does, where C would round toward 0. */
SHARED int32_t floor_divide(int32_t number, uint32_t divisor)
{
    uint32_t bits = (uint32_t)number;
    return number < 0 ? ~(int32_t)(~bits / divisor) : (int32_t)(bits / divisor);
}

SHARED uint32_t zigzag(int32_t number)
{
    return number < 0 ? ~((uint32_t)number << 1) : (uint32_t)number << 1;
}

SHARED void put_wide(uint64_t number)
{
    for (; number > 0x7F; number >>= 7)
        sink((uint8_t)number | 0x80);
    sink((uint8_t)number);
}

SHARED void put_long(uint32_t number)
{
    put_wide(number);
}

SHARED void put(uint16_t number)
{
    put_wide(number);
}

SHARED void add_to_crc(uint32_t *crc, uint8_t byte)
{
    uint32_t rest = *crc ^ byte;
    for (uint8_t bit = 0; bit < 8; bit++)
        rest = rest & 1 ? rest >> 1 ^ UINT32_C(0xEDB88320) : rest >> 1;
    *crc = rest;
}

/* The gateway's last message. A plan waits in it, still encoded, until its window opens. */
static struct {
    uint8_t bytes[60 + BIDE_CHANNELS];
    uint8_t length, at;
    bool unreadable;
} heard;

/* A number that is cut short or out of bounds sets `unreadable`, and reads as 0. */
SHARED uint32_t take(uint32_t most)
{
    uint32_t number = 0;
    for (uint8_t shift = 0; shift < 32 && heard.at < heard.length; shift += 7) {
        uint8_t byte = heard.bytes[heard.at++];
        number |= (uint32_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            if (number <= most)
                return number;
            break;
        }
    }
    heard.unreadable = true;
    return 0;
}

SHARED int32_t take_signed(void)
{
    uint32_t number = take(2 * BIDE_MISSING);
    return number & 1 ? ~(int32_t)(number >> 1) : (int32_t)(number >> 1);
}
