/* How the gateway wants windows cut. */

#define MAX_WINDOW_TICKS 16383
#define MAX_TRIGGERS 4
#define POISSON 2

/* Met when the reading, negated if so asked, is at or above the level. */
struct trigger {
    int32_t level, release;
    uint16_t patience, misses;
    uint8_t channel;
    bool negated, on;
};

static struct {
    uint32_t aging, cost, memory_ticks;
    uint16_t readings, deadline_ticks, summary_id, flush_ticks;
    uint16_t watched; /* a bit for each channel */
    uint8_t trigger_count;
    struct trigger triggers[MAX_TRIGGERS];
} plan;

/* Batches of 10 usable readings of every channel, within 200 ticks. */
static void use_first_plan(void)
{
    plan.readings = 10;
    plan.memory_ticks = 32;
    plan.deadline_ticks = 200;
    plan.watched = (uint16_t)((UINT32_C(1) << BIDE_CHANNELS) - 1);
}

/* Decodes the gateway's plan, and says whether the mote can follow it exactly. */
static bool read_plan(void)
{
    plan.readings = take(MAX_WINDOW_TICKS);
    plan.aging = take(ONE);
    plan.cost = take(ONE);
    bool binomial = take(POISSON) != POISSON;
    plan.memory_ticks = take(ONE);
    plan.watched = 0;
    for (uint8_t left = take(BIDE_CHANNELS); left; left--)
        plan.watched |= 1u << (uint8_t)take(BIDE_CHANNELS - 1);
    plan.deadline_ticks = take(MAX_WINDOW_TICKS);
    plan.summary_id = take(0xFFFF);
    plan.flush_ticks = take(MAX_WINDOW_TICKS);
    plan.trigger_count = take(MAX_TRIGGERS);
    for (struct trigger *each = plan.triggers; each < plan.triggers + plan.trigger_count; each++) {
        each->channel = take(BIDE_CHANNELS - 1);
        each->negated = take(1);
        each->level = take_signed();
        each->release = take_signed();
        each->patience = take(MAX_WINDOW_TICKS);
        each->on = false;
    }
    bool whole = !heard.unreadable && heard.at == heard.length;
    return whole && plan.readings && plan.deadline_ticks && (binomial || !plan.aging);
}

/* A plan that cannot be followed is not approximated. Each tick's readings then go at once, as a
 * batch, and the gateway applies the rule itself. */
SHARED void use_heard_plan(void)
{
    if (read_plan())
        return;
    plan.watched = plan.summary_id = plan.trigger_count = 0;
    plan.deadline_ticks = MAX_WINDOW_TICKS;
    plan.flush_ticks = 1;
}

/* Says whether the trigger has set or cleared. */
static bool update_trigger(struct trigger *trigger, int32_t reading)
{
    bool was_on = trigger->on;
    if (trigger->negated)
        reading = -reading;
    if (reading >= trigger->level) {
        trigger->on = true;
        trigger->misses = 0;
    } else if (was_on) {
        bool timed_out = trigger->patience && ++trigger->misses >= trigger->patience;
        trigger->on = !timed_out && reading >= trigger->release;
    }
    return trigger->on != was_on;
}
