/* Sends, resends and acknowledges messages, framed as docs/reference/serial.md says. */

#define VERSION 1
#define UP 0xB1
#define DOWN 0xB2
#define FLAG 0x7E
#define ESCAPE 0x7D
#define FRAMES_IN_FLIGHT 8
#define RETRY_FIRST_MS 1000
#define RETRY_LAST_MS 60000

static const uint8_t name[] = BIDE_NAME; /* its length, then its bytes */
static const uint8_t announcement[] = BIDE_ANNOUNCEMENT; /* from the period onward */
static const uint8_t escaped[] = {ESCAPE, FLAG, 0x03, 0x0A, 0x0D, 0x11, 0x13};

static struct {
    uint32_t boot;
    uint32_t packet_crc, message_crc;
    uint16_t retry_ms, waited_ms;
    bool known, announced;
} line;

static struct {
    uint32_t crc;
    uint32_t tail; /* the last four bytes, which are the checksum if the packet ends here */
    uint16_t length;
    bool escaping, foreign;
} incoming;

static struct {
    uint32_t crc;
    uint8_t at;  /* where it starts in `heard`, or 0 once another message has overwritten it */
    bool is_new; /* it has not yet been put to use */
} next_plan;

static void send_byte(uint8_t byte)
{
    add_to_crc(&line.packet_crc, byte);
    add_to_crc(&line.message_crc, byte);
    for (uint8_t at = 0; at < sizeof escaped; at++)
        if (byte == escaped[at]) {
            bide_send(ESCAPE);
            byte ^= 0x20;
            break;
        }
    bide_send(byte);
}

SHARED void send_bytes(const uint8_t *bytes, uint16_t length)
{
    while (length--)
        send_byte(*bytes++);
}

SHARED void send_big_endian(uint32_t number)
{
    for (uint8_t left = 4; left; left--, number <<= 8)
        send_byte(number >> 24);
}

SHARED void begin_message(uint8_t kind)
{
    sink = send_byte;
    bide_send(FLAG);
    line.packet_crc = CRC_START;
    send_byte(UP);
    send_bytes(name, sizeof name);
    line.message_crc = CRC_START;
    send_byte(VERSION << 4 | kind);
    send_big_endian(line.boot);
}

SHARED void end_message(const uint8_t *body, uint16_t length)
{
    send_bytes(body, length);
    send_big_endian(~line.message_crc);
    send_big_endian(~line.packet_crc);
    bide_send(FLAG);
}

SHARED void send_next_frame(uint32_t ticks_taken)
{
    struct head head;
    const uint8_t *payload = find_frame(outbox.sent++, &head);
    if (outbox.numbered < outbox.sent)
        outbox.numbered = outbox.sent;
    uint64_t age_ms = 0;
    add_product(&age_ms, BIDE_EVERY_MS, ticks_taken - head.first_tick - head.ticks);
    begin_message(head.kind);
    put_long(outbox.acknowledged + outbox.sent);
    put_wide(age_ms);
    put_long(head.first_tick);
    put(head.ticks);
    put(BIDE_CHANNELS);
    put(head.closed_by);
    put(head.plan_id);
    put(head.beta_percent);
    end_message(payload, head.payload_bytes);
}

/* Called only as a tick begins, which is how a frame's age is known without a clock. */
static void send_what_is_due(uint32_t ticks_taken)
{
    if (!line.known && !line.announced) {
        line.announced = true;
        begin_message(ANNOUNCEMENT);
        put_long(outbox.acknowledged);
        end_message(announcement, sizeof announcement);
    }
    while (line.known && outbox.sent < outbox.frames && outbox.sent < FRAMES_IN_FLIGHT)
        send_next_frame(ticks_taken);
}

static void reset_retry(void)
{
    line.retry_ms = RETRY_FIRST_MS;
    line.waited_ms = 0;
}

/* A tick has passed. If an answer is overdue, send all unacknowledged frames again. */
static void wait_for_answer(void)
{
    if (line.known && !outbox.sent) {
        reset_retry();
    } else if (BIDE_EVERY_MS < (uint16_t)(line.retry_ms - line.waited_ms)) {
        line.waited_ms += (uint16_t)BIDE_EVERY_MS;
    } else {
        line.retry_ms = line.retry_ms < RETRY_LAST_MS / 2 ? 2 * line.retry_ms : RETRY_LAST_MS;
        line.waited_ms = outbox.sent = 0;
        line.announced = false;
    }
}

static void change_boot(uint32_t boot)
{
    line.boot = boot ? boot : 1;
    line.known = line.announced = false;
    outbox.sent = outbox.numbered = 0;
    reset_retry();
}

static void note_plan(void)
{
    uint32_t crc = CRC_START;
    for (uint8_t at = heard.at; at < heard.length; at++)
        add_to_crc(&crc, heard.bytes[at]);
    next_plan.is_new |= crc != next_plan.crc;
    next_plan.crc = crc;
    next_plan.at = heard.at;
}

/* The packet's checksum was right and covers the whole message, so the message's is not checked. */
SHARED void take_configuration(uint16_t length)
{
    uint32_t boot = 0;
    for (uint8_t at = 1; at < 5; at++)
        boot = boot << 8 | heard.bytes[at];
    bool is_cut = length > sizeof heard.bytes;
    heard.length = is_cut ? sizeof heard.bytes : length;
    heard.at = 5;
    heard.unreadable = false;
    uint32_t acknowledged = take(UINT32_C(0xFFFFFFFF));
    if (heard.bytes[0] != (VERSION << 4 | CONFIG) || heard.unreadable)
        return;
    heard.unreadable = is_cut;
    if (boot == line.boot)
        note_plan();
    /* A gateway that acknowledges less than before has lost its store, so announce again. */
    bool was_known = line.known;
    line.known = boot == line.boot && acknowledged >= outbox.acknowledged;
    uint32_t done = line.known ? acknowledged - outbox.acknowledged : 0;
    if (done > outbox.numbered) {
        /* An earlier boot had the same id, so the gateway would take our frames for copies. */
        change_boot(boot + 1);
    } else if (done) {
        forget_frames(done);
        reset_retry();
    } else if (line.known != was_known) {
        line.announced = false;
        outbox.sent = 0;
        reset_retry();
    }
}

#define ADDRESS_BYTES (1 + sizeof name)
#define CRC_BYTES 4

static void take_byte(uint8_t byte)
{
    uint16_t at = incoming.length++;
    if (at >= CRC_BYTES)
        add_to_crc(&incoming.crc, incoming.tail >> 24);
    incoming.tail = incoming.tail << 8 | byte;
    if (at < ADDRESS_BYTES) {
        incoming.foreign = byte != (at ? name[at - 1] : DOWN);
    } else if (at - ADDRESS_BYTES < sizeof heard.bytes) {
        heard.bytes[at - ADDRESS_BYTES] = byte;
        next_plan.at = 0;
    }
}

static void hear(uint8_t byte)
{
    if (byte == FLAG) {
        bool is_ours = !incoming.foreign && incoming.length > ADDRESS_BYTES + 2 * CRC_BYTES;
        if (is_ours && ~incoming.crc == incoming.tail)
            take_configuration(incoming.length - ADDRESS_BYTES - 2 * CRC_BYTES);
        incoming.crc = CRC_START;
        incoming.length = 0;
        incoming.escaping = incoming.foreign = false;
    } else if (byte == ESCAPE) {
        incoming.escaping = true;
    } else if (!incoming.foreign) {
        take_byte(incoming.escaping ? byte ^ 0x20 : byte);
        incoming.escaping = false;
    }
}
