/* Frames that await acknowledgement, each a head and a payload, and after them the open frame. */

enum kind { ANNOUNCEMENT = 1, SUMMARY, BATCH, CONFIG };
enum closed_by { ENOUGH, DEADLINE, FLUSHED, MERGED };

struct head {
    uint32_t first_tick;
    uint16_t ticks, plan_id, payload_bytes;
    uint8_t kind, closed_by, beta_percent;
};

#define HEAD_BYTES 16

typedef char the_longest_frame_must_fit_in_the_outbox
    [HEAD_BYTES + BIDE_CHANNELS * MAX_SUMMARY_BYTES <= BIDE_OUTBOX_BYTES ? 1 : -1];

static struct {
    uint32_t acknowledged;
    uint16_t frames;
    uint8_t numbered, sent;
    uint16_t closed_bytes;
    uint16_t payload_bytes; /* of the open frame, whether or not they found room */
    uint8_t bytes[BIDE_OUTBOX_BYTES];
} outbox;

/* The two ranges may overlap, as long as `to` comes first. */
SHARED void copy(void *to, const void *from, uint16_t length)
{
    for (uint16_t at = 0; at < length; at++)
        ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
}

static uint16_t outbox_end(void)
{
    return outbox.closed_bytes + HEAD_BYTES + outbox.payload_bytes;
}

static bool outbox_overflowed(void)
{
    return outbox_end() > BIDE_OUTBOX_BYTES;
}

static void store(uint8_t byte)
{
    if (outbox_end() < BIDE_OUTBOX_BYTES)
        outbox.bytes[outbox_end()] = byte;
    outbox.payload_bytes++;
}

/* Queues the open frame, and says whether there was room. Either way, the next payload starts empty. */
static bool keep_frame(struct head *head)
{
    bool fits = !outbox_overflowed();
    if (fits) {
        head->payload_bytes = outbox.payload_bytes;
        copy(outbox.bytes + outbox.closed_bytes, head, sizeof *head);
        outbox.closed_bytes = outbox_end();
        outbox.frames++;
    }
    outbox.payload_bytes = 0;
    return fits;
}

/* Reads the head of the queued frame at this index, and returns its payload. */
SHARED const uint8_t *find_frame(uint8_t index, struct head *head)
{
    for (const uint8_t *at = outbox.bytes;; at += HEAD_BYTES + head->payload_bytes) {
        copy(head, at, sizeof *head);
        if (!index--)
            return at + HEAD_BYTES;
    }
}

static void forget_frames(uint8_t count)
{
    struct head last;
    const uint8_t *payload = find_frame(count - 1, &last);
    uint16_t freed = (uint16_t)(payload - outbox.bytes) + last.payload_bytes;
    copy(outbox.bytes, outbox.bytes + freed, BIDE_OUTBOX_BYTES - freed);
    outbox.closed_bytes -= freed;
    outbox.acknowledged += count;
    outbox.frames -= count;
    outbox.numbered -= count;
    outbox.sent = outbox.sent > count ? outbox.sent - count : 0;
}
