/* One channel's readings in constant space. docs/reference/protocol.md defines the sums.
 *
 * Values count from the channel's lower bound and take 16 bits. With that, no sum overflows within
 * MAX_FRAME_TICKS, and a summary is at most MAX_SUMMARY_BYTES long.
 */

#define MAX_FRAME_TICKS 32767
#define MAX_SUMMARY_BYTES 78
#define REASONS 4
#define BEND_SCALE 16

static const struct bounds {
    int32_t low, high;
} bounds[BIDE_CHANNELS] = BIDE_BOUNDS;

static struct summary {
    uint16_t count, rejected[REASONS];
    uint16_t low, high, first, last, first_tick, last_tick;
    uint16_t before, gap; /* the reading before the last, and the ticks between the two */
    uint32_t total, area, held, bend_weight;
    uint64_t squares, gaps, steps, bends;
} summaries[BIDE_CHANNELS];

SHARED void add_square(uint64_t *sum, int32_t number)
{
    uint32_t size = number < 0 ? -number : number;
    add_product(sum, size, size);
}

/* How far the last reading lies from the line between its neighbours. */
SHARED void add_bend(struct summary *summary, uint16_t gap, uint16_t value)
{
    uint16_t span = summary->gap + gap;
    int32_t rise = BEND_SCALE * ((int32_t)value - summary->before);
    int32_t slope = floor_divide(rise, span);
    uint32_t rest = (uint32_t)(rise - slope * span) * summary->gap + (span >> 1);
    int32_t on_line = slope * summary->gap + (int32_t)(rest / span);
    add_square(&summary->bends, BEND_SCALE * ((int32_t)summary->last - summary->before) - on_line);
    summary->bend_weight += ((uint32_t)summary->gap * gap * BEND_SCALE + (span >> 1)) / span;
}

SHARED void add_to_summary(struct summary *summary, uint16_t tick, uint16_t value)
{
    summary->total += value;
    add_square(&summary->squares, value);
    if (summary->count) {
        uint16_t gap = tick - summary->last_tick;
        summary->area += ((uint32_t)summary->last + value) * gap;
        summary->held += (uint32_t)summary->last * gap;
        add_product(&summary->gaps, (uint32_t)gap * gap - 1, gap);
        add_square(&summary->steps, (int32_t)value - summary->last);
        if (summary->count > 1)
            add_bend(summary, gap, value);
        summary->before = summary->last;
        summary->gap = gap;
        if (value < summary->low)
            summary->low = value;
        if (value > summary->high)
            summary->high = value;
    } else {
        summary->first_tick = tick;
        summary->first = summary->low = summary->high = value;
    }
    summary->count++;
    summary->last_tick = tick;
    summary->last = value;
}

/* The summary is left as it is: if the outbox has no room for it, it goes on growing. */
SHARED void put_summary(const struct summary *summary, int32_t origin)
{
    const uint16_t *rejected = summary->rejected;
    bool any_rejected = rejected[0] | rejected[1] | rejected[2] | rejected[3];
    put(summary->count << 1 | any_rejected);
    for (uint8_t reason = 0; any_rejected && reason < REASONS; reason++)
        put(rejected[reason]);
    if (!summary->count)
        return;
    uint16_t low = summary->low;
    put_long(zigzag(origin + low));
    put(summary->high - low);
    put(summary->first - low);
    put(summary->last - low);
    put(summary->first_tick);
    put(summary->last_tick);
    uint32_t total = summary->total - (uint32_t)low * summary->count;
    put_long(total);
    uint64_t excess = 0;
    add_product(&excess, summary->total + total, low);
    put_wide(summary->squares - excess);
    uint32_t under_low = (uint32_t)low * (uint16_t)(summary->last_tick - summary->first_tick);
    put_long(summary->area - 2 * under_low);
    put_long(summary->held - under_low);
    put_wide(summary->gaps);
    put_wide(summary->steps);
    put_wide(summary->bends);
    put_long(summary->bend_weight);
}
