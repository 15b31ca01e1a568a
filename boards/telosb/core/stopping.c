/* When a window has enough usable readings. bide_node.stopping has the notation.
 *
 * A channel is one stream, so a tick brings 0 or 1 readings and the rules' tables shrink to one
 * row. DQM's gap is 0 at any beta. DAQM cannot overshoot, and expects to gain beta in a tick.
 */

#define MAX_TARGET ((UINT32_C(1) << 27) - 1)
#define LEAST_BETA (ONE >> 10)

static struct stopper {
    uint32_t beta;
    uint32_t rule_beta; /* follows beta between windows, in steps of more than 3% */
    uint16_t usable;
} stoppers[BIDE_CHANNELS];

static uint32_t estimate_ticks;
static uint32_t aged;       /* a**t */
static uint8_t count_shift; /* counts get as many fraction bits as the target leaves room for */

#define FOR_STOPPERS(each) \
    for (struct stopper *each = stoppers; each < stoppers + BIDE_CHANNELS; each++)

SHARED void restart_stoppers(void)
{
    estimate_ticks = count_shift = 0;
    for (uint32_t target = plan.readings; target && (target += target) <= MAX_TARGET;)
        count_shift++;
    FOR_STOPPERS(each)
        each->beta = each->rule_beta = ONE;
}

SHARED void reopen_stoppers(void)
{
    aged = ONE;
    FOR_STOPPERS(each) {
        uint32_t beta = each->beta < LEAST_BETA ? LEAST_BETA : each->beta, old = each->rule_beta;
        if ((beta > old ? beta - old : old - beta) > old >> 5)
            each->rule_beta = beta;
        each->usable = 0;
    }
}

/* Maximise a**t * Z - c * t: stop when one more tick is not expected to raise it. */
SHARED bool pays_to_stop(const struct stopper *stopper)
{
    uint32_t beta = stopper->rule_beta;
    /* Match bide_node: for beta below 1/2 its table is just under beta, and so rounds lower. */
    uint32_t gain = (beta - (beta < ONE / 2)) >> (FRACTION_BITS - count_shift);
    uint32_t held = (uint32_t)stopper->usable << count_shift;
    uint32_t next = times(held + gain, plan.aging);
    if (next <= held)
        return true;
    uint32_t cost = shifted_product(beta, plan.cost, 2 * FRACTION_BITS - count_shift);
    return cost && times(next - held, aged) <= cost;
}

/* Count one tick, given a bit for each usable channel; say whether all watched ones can stop. */
SHARED bool has_enough(uint16_t usable)
{
    uint16_t watched = plan.watched;
    bool enough = watched;
    if (estimate_ticks < (plan.memory_ticks ? plan.memory_ticks : ONE))
        estimate_ticks++;
    if (plan.aging)
        aged = times(aged, plan.aging);
    for (struct stopper *each = stoppers; watched; each++, watched >>= 1, usable >>= 1) {
        if (!(watched & 1))
            continue;
        uint32_t error = (usable & 1 ? ONE : 0) - each->beta;
        each->beta += floor_divide((int32_t)(error + (estimate_ticks >> 1)), estimate_ticks);
        each->usable += usable & 1;
        if (enough && each->usable < plan.readings)
            enough = plan.aging && each->usable && pays_to_stop(each);
    }
    return enough;
}

/* A channel that is not watched keeps a beta of 1, so it is never the least. */
SHARED uint8_t least_beta_percent(void)
{
    uint32_t least = plan.watched ? ONE : 0;
    FOR_STOPPERS(each)
        if (each->beta < least)
            least = each->beta;
    return ((uint8_t)times(200, least) + 1) >> 1;
}
