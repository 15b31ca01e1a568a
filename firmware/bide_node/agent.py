"""Turns a node's readings into frames. The agent has no clock and does no I/O."""

from array import array

from bide_node import wire
from bide_node.batch import BatchWriter
from bide_node.channel import EXPIRED, MISSING, OUT_OF_RANGE, Channel
from bide_node.codec import WireError
from bide_node.distribution import ONE
from bide_node.limits import (
    MAX_CHANNELS,
    MAX_EVERY_MS,
    MAX_TRAITS,
    MAX_VALUE,
    MAX_WINDOW_TICKS,
    PROTOCOL_TRAIT,
    PROTOCOL_VERSION,
)
from bide_node.lookout import HIGHEST, LOWEST, NEEDED, NUMBERS_A_CHANNEL
from bide_node.outbox import Outbox
from bide_node.plan import Plan, decode_config, decode_plan
from bide_node.stopping import Stopper
from bide_node.summary import Summariser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class Agent:
    """Cuts readings into windows by the gateway's plan, and keeps each frame until it is stored.

    `boot` is a random 32-bit number other than 0, and `start_ms` is the time of the first step.
    If `traits` is given, even empty, the node announces that it takes commands and extended plans.
    """

    def __init__(
        self,
        channels: "list[Channel]",
        every_ms: int,
        boot: int,
        start_ms: int,
        traits: "dict[str, str | float] | None" = None,
    ) -> None:
        if not 0 < len({channel.name.lower() for channel in channels}) == len(channels):
            raise ValueError("a node needs at least one channel, and a different name for each")
        if len(channels) > MAX_CHANNELS:
            raise ValueError(f"a node has at most {MAX_CHANNELS} channels")
        if not 0 < every_ms <= MAX_EVERY_MS:
            raise ValueError("every_ms must lie between 1 and a day")
        self.channels = channels
        self.every_ms = every_ms
        self.boot = boot
        self.outbox = Outbox(len(channels))
        self.known_to_gateway = False
        self.refused_configs = 0
        # Whether the last step made a frame for which a sleeping node must turn its radio on.
        self.must_send = False
        # Whether a trigger has made a frame since the outbox was last empty.
        self.holds_alarm = False
        self._announce = True
        self._traits = b""
        if traits is not None:
            from bide_node.traits import encode_traits

            if len(traits) < MAX_TRAITS:
                traits = traits.copy()
                traits[PROTOCOL_TRAIT] = PROTOCOL_VERSION
            self._traits = encode_traits(traits)
        self._readings = array("i", [MISSING] * len(channels))
        self._batch = BatchWriter(len(channels))
        self._summarisers = [Summariser() for _ in channels]
        self._frame_first_tick = start_ms // every_ms
        self._frame_ticks = self._window_ticks = self._idle_ticks = 0
        self._next_plan: Plan | None = Plan(list(range(len(channels))))
        self._encoded_plan = b""
        self._stoppers: list[Stopper] = []
        self._open_window()

    def start_at(self, start_ms: int) -> None:
        """Move the time of the first step, before it is taken."""
        self._frame_first_tick = start_ms // self.every_ms
        self._schedule_flush()

    def rest_ticks(self) -> int:
        """How many of the next steps ignore their readings, so that the sensors can stay off."""
        return self._plan.duty.wait if self._plan.duty else 0

    def step(self, readings: "Sequence[int]") -> bool:
        """Take one tick's scaled readings or codes; say whether a frame was made.

        Unless it makes a frame, a step allocates nothing and uses no floats.
        """
        checked, duty, resting = self._readings, self._plan.duty, self.rest_ticks() > 0
        for index in range(len(checked)):
            reading, channel = MISSING if resting else readings[index], self.channels[index]
            usable = channel.low <= reading <= channel.high
            checked[index] = reading if usable or MISSING <= reading <= EXPIRED else OUT_OF_RANGE
        urgent = self._record(checked)
        self._frame_ticks += 1
        self._window_ticks += 1
        self._idle_ticks += resting
        if duty and duty.step(checked, max(0, self._flush_at - self._frame_ticks), self.settled()):
            urgent = True
        enough = self._has_enough(checked)
        if enough or self._window_ticks == self._plan.deadline_ticks:
            self._close_frame(wire.ENOUGH if enough else wire.DEADLINE)
            self._open_window()
        elif urgent or self._frame_ticks == self._flush_at:
            self._close_frame(wire.FLUSHED)
        made_frame = self.must_send = self._frame_ticks == 0
        if made_frame and duty and not urgent:
            self.must_send = self._frame_first_tick % duty.send_ticks == 0
        return made_frame

    def lookout(self, most_readings: int) -> "tuple[array[int], int]":
        """Give a lookout (see bide_node.lookout), and the ticks from each reading to the next.

        The next step must be one that takes a reading.
        """
        plan, duty = self._plan, self._plan.duty
        ticks = plan.deadline_ticks - self._window_ticks
        if self._flush_at:
            ticks = min(ticks, self._flush_at - self._frame_ticks)
        # That many steps from now, the last is sure to make a frame.
        ticks, stride = ticks - 1, 1
        for trigger in plan.triggers:
            ticks = trigger.steady_ticks(ticks)
        if duty:
            ticks, stride = duty.foresee(ticks, self.settled())
        if plan.watched:
            ticks = min(ticks, plan.policy.foreseeable_ticks())
        if not plan.summary_id:
            most_readings = min(most_readings, self._batch.spare_rows())
        lookout = array("i", [min(most_readings, ticks // stride)])
        for channel in range(len(self.channels)):
            is_required = bool(duty and channel in duty.bounds)
            needed = 0 if plan.watched else MAX_WINDOW_TICKS
            lookout.extend(array("i", (needed, -MAX_VALUE, MAX_VALUE, is_required)))
        for channel, stopper in zip(plan.watched, self._stoppers):
            lookout[channel * NUMBERS_A_CHANNEL + NEEDED] = stopper.needed(ticks)
        for trigger in plan.triggers:
            at = trigger.channel * NUMBERS_A_CHANNEL
            lowest, highest = trigger.steady()
            lookout[at + LOWEST] = max(lookout[at + LOWEST], lowest)
            lookout[at + HIGHEST] = min(lookout[at + HIGHEST], highest)
        return lookout, stride

    def flush(self) -> None:
        """Make a frame of the open window so far, as before a shutdown."""
        if self._frame_ticks:
            self._close_frame(wire.FLUSHED)

    def configure(self, message: bytes) -> None:
        """Take the gateway's acknowledgement now, and its plan from the next window on.

        The open window ends at once if it counts no readings, or if either plan has a command.
        An extended plan for batches does not wait either, since it may bring a rule.
        """
        try:
            boot, acknowledged, encoded_plan = decode_config(message)
            if boot == self.boot and encoded_plan != self._encoded_plan:
                self._next_plan = decode_plan(encoded_plan, len(self.channels))
                self._encoded_plan = encoded_plan
        except WireError:
            self.refused_configs += 1
            return
        # A gateway that acknowledges less than before has lost its store, so announce again.
        self.known_to_gateway = boot == self.boot and acknowledged >= self.outbox.acknowledged
        old, new = self._plan, self._next_plan
        if self.known_to_gateway:
            if old.duty and acknowledged > self.outbox.acknowledged:
                old.duty.unanswered = 0
            self.outbox.acknowledge(acknowledged)
            self.holds_alarm = self.holds_alarm and not self.settled()
        if new and (new.duty or old.duty or not (self._window_ticks and old.watched)):
            self.flush()
            self._open_window()
        elif new and new.check_in_ticks and not new.summary_id:
            self.flush()
            ticks, stoppers = self._window_ticks, self._stoppers
            self._open_window()
            is_alike = new.watched == old.watched and new.policy.__dict__ == old.policy.__dict__
            if is_alike and ticks < new.deadline_ticks:
                # The window goes on, and so keeps in step with the gateway's.
                self._window_ticks, self._stoppers = ticks, stoppers

    def next_message(self, now_ms: int) -> "bytes | None":
        """The next thing to send. `now_ms` is on the clock that gave `start_ms`."""
        if self._announce and not self.known_to_gateway:
            self._announce = False
            acknowledged = self.outbox.acknowledged
            return wire.encode_announcement(
                self.boot, acknowledged, self.every_ms, self.channels, self._traits
            )
        # Until a gateway answers, frames stay unsent, and so can still be merged.
        numbered = self.outbox.next_to_send() if self.known_to_gateway else None
        if not numbered:
            return None
        seq, packed = numbered
        frame = wire.unpack(packed)
        age_ms = now_ms - (frame.first_tick + frame.ticks - 1) * self.every_ms
        return wire.encode_delivery(self.boot, seq, max(0, age_ms), packed)

    def rewind(self) -> None:
        """Start sending again whatever the gateway has not acknowledged."""
        self._announce = True
        self.outbox.rewind()

    def settled(self) -> bool:
        """Say whether the gateway knows this node, and has acknowledged every frame."""
        return self.known_to_gateway and not self.outbox.frames

    def _record(self, readings: "Sequence[int]") -> bool:
        """Add a tick to the open frame. Say whether that is now full, or a trigger has changed."""
        if self._plan.summary_id:
            for index in range(len(readings)):
                self._summarisers[index].add(self._frame_ticks, readings[index])
            return False
        urgent = self._batch.add(readings)
        for trigger in self._plan.triggers:
            if trigger.update(readings[trigger.channel]):
                urgent = self.holds_alarm = True
        return urgent

    def _has_enough(self, readings: "Sequence[int]") -> bool:
        watched = self._plan.watched
        enough = len(watched) > 0
        for index in range(len(watched)):
            if not self._stoppers[index].tick(1 if readings[watched[index]] < MISSING else 0):
                enough = False
        return enough

    def _close_frame(self, closed_by: int) -> None:
        kind = wire.SUMMARY if self._plan.summary_id else wire.BATCH
        frame = wire.Frame(kind, self._frame_first_tick, self._frame_ticks, len(self.channels))
        frame.closed_by = closed_by
        frame.plan_id = self._plan.summary_id
        frame.duty_id = self._plan.duty.duty_id if self._plan.duty else 0
        frame.idle_ticks, self._idle_ticks = self._idle_ticks, 0
        betas = [stopper.estimate.beta for stopper in self._stoppers]
        frame.beta_percent = (100 * min(betas) + ONE // 2) // ONE if betas else 0
        if kind == wire.SUMMARY:
            frame.payload = wire.encode_summaries(each.take() for each in self._summarisers)
        else:
            frame.payload = self._batch.take()
        self.outbox.add(frame)
        for trigger in self._plan.triggers:
            trigger.note_frame()
        self._frame_first_tick += self._frame_ticks
        self._frame_ticks = 0
        self._schedule_flush()

    def _open_window(self) -> None:
        self._window_ticks = 0
        if self._next_plan:
            self._plan: Plan = self._next_plan
            self._next_plan = None
            self._stoppers = [Stopper(self._plan.policy) for _ in self._plan.watched]
            self._schedule_flush()
        for stopper in self._stoppers:
            stopper.reopen()

    def _schedule_flush(self) -> None:
        period, longest = self._plan.flush_ticks, self._plan.check_in_ticks
        self._flush_at = period - self._frame_first_tick % period if period else longest
        if longest:
            self._flush_at = min(self._flush_at, longest)
