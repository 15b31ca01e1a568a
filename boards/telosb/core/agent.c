/* Turns readings into frames.
 *
 * Every reading goes into a summary, even while batches are asked for. So a frame for which the
 * outbox has no room simply stays open, and goes later as one merged summary.
 */

/* A batch's numbers below SKIP are the codes of unusable readings; those above it are changes. */
#define SKIP 5
#define CHANGE 6
#define MAX_ROW_BYTES (4 * (BIDE_CHANNELS + 1))

static uint32_t ticks_taken;
static uint16_t window_ticks;

static struct {
    uint32_t first_tick;
    uint16_t ticks, skipped;
    bool merged;
} frame;

SHARED int32_t checked(const int32_t *readings, uint8_t channel)
{
    int32_t reading = readings[channel];
    bool usable = bounds[channel].low <= reading && reading <= bounds[channel].high;
    bool is_code = BIDE_MISSING <= reading && reading <= BIDE_EXPIRED;
    return usable || is_code ? reading : BIDE_OUT_OF_RANGE;
}

/* Says whether the next row might not fit. */
SHARED bool add_to_batch(const int32_t *readings)
{
    uint8_t missing = 0;
    while (missing < BIDE_CHANNELS && readings[missing] == BIDE_MISSING)
        missing++;
    if (missing == BIDE_CHANNELS) {
        frame.skipped++;
        return false;
    }
    sink = store;
    if (frame.skipped) {
        put(SKIP);
        put(frame.skipped);
        frame.skipped = 0;
    }
    const struct summary *summary = summaries;
    for (uint8_t channel = 0; channel < BIDE_CHANNELS; channel++, summary++) {
        int32_t reading = checked(readings, channel);
        int32_t previous = summary->count ? bounds[channel].low + summary->last : 0;
        put_long(reading < BIDE_MISSING ? CHANGE + zigzag(reading - previous)
                                        : (uint32_t)(reading - BIDE_MISSING));
    }
    frame.merged = outbox_overflowed();
    return outbox.payload_bytes + MAX_ROW_BYTES > BIDE_BATCH_BYTES;
}

/* Says whether the frame must go now: it is full, or a trigger has changed. */
SHARED bool record(const int32_t *readings)
{
    bool urgent = !plan.summary_id && !frame.merged && add_to_batch(readings);
    struct summary *summary = summaries;
    for (uint8_t channel = 0; channel < BIDE_CHANNELS; channel++, summary++) {
        int32_t reading = checked(readings, channel);
        if (reading < BIDE_MISSING)
            add_to_summary(summary, frame.ticks, reading - bounds[channel].low);
        else if (reading > BIDE_MISSING)
            summary->rejected[(uint8_t)(reading - BIDE_FAILED)]++;
    }
    frame.ticks++;
    for (struct trigger *each = plan.triggers; each < plan.triggers + plan.trigger_count; each++) {
        int32_t reading = checked(readings, each->channel);
        if (!plan.summary_id && reading < BIDE_MISSING)
            urgent |= update_trigger(each, reading);
    }
    return urgent;
}

SHARED void close_frame(uint8_t closed_by)
{
    if (!frame.ticks)
        return;
    struct head head = {frame.first_tick, frame.ticks, plan.summary_id, 0, BATCH, closed_by, 0};
    head.beta_percent = least_beta_percent();
    if (frame.merged)
        head.closed_by = MERGED;
    if (frame.merged || plan.summary_id) {
        head.kind = SUMMARY;
        sink = store;
        outbox.payload_bytes = 0;
        for (uint8_t channel = 0; channel < BIDE_CHANNELS; channel++)
            put_summary(summaries + channel, bounds[channel].low);
    }
    frame.merged = !keep_frame(&head);
    if (frame.merged)
        return;
    frame.first_tick = ticks_taken;
    frame.ticks = frame.skipped = 0;
    __builtin_memset(summaries, 0, sizeof summaries);
}

static bool has_new_plan(void)
{
    return next_plan.is_new && next_plan.at;
}

SHARED void open_window(void)
{
    window_ticks = 0;
    if (has_new_plan()) {
        next_plan.is_new = false;
        heard.at = next_plan.at;
        use_heard_plan();
        restart_stoppers();
    }
    reopen_stoppers();
}

static void take_tick(const int32_t *readings)
{
    /* A frame of the greatest length waits for room in the outbox, and ticks are lost meanwhile. */
    if (frame.ticks == MAX_FRAME_TICKS)
        close_frame(MERGED);
    bool urgent = frame.ticks < MAX_FRAME_TICKS && record(readings);
    uint16_t usable = 0;
    for (uint8_t channel = BIDE_CHANNELS; channel--;)
        usable = usable << 1 | (checked(readings, channel) < BIDE_MISSING);
    ticks_taken++;
    bool enough = has_enough(usable);
    if (enough || ++window_ticks == plan.deadline_ticks) {
        close_frame(enough ? ENOUGH : DEADLINE);
        open_window();
        return;
    }
    bool can_batch_again = frame.merged && !plan.summary_id && !outbox.frames;
    if (urgent || can_batch_again || (plan.flush_ticks && ticks_taken % plan.flush_ticks == 0))
        close_frame(FLUSHED);
}

void bide_step(const int32_t *readings)
{
    if (!line.boot) {
        change_boot(bide_random());
        use_first_plan();
        restart_stoppers();
        open_window();
    }
    if (readings) {
        wait_for_answer();
        take_tick(readings);
    }
    send_what_is_due(ticks_taken);
}

void bide_receive(uint8_t byte)
{
    if (!line.boot)
        return;
    hear(byte);
    /* The new plan starts at once if the window is empty, or counts no readings. */
    if (has_new_plan() && !(window_ticks && plan.watched)) {
        close_frame(FLUSHED);
        open_window();
    }
}
