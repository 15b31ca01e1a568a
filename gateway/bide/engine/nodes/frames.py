"""Takes a node's frames once each and in order, and turns them into samples."""

from functools import lru_cache

from bide.core import limits
from bide.core.text import printable
from bide.core.times import MAX_DURATION_MS
from bide.engine.screening import Screen
from bide.records import Block, ClosedBy, Digest, NodeState, Sample, Source, SourceWatermark
from bide_node import summary as sums
from bide_node import wire
from bide_node.channel import FAILED, MISSING, REASONS
from bide_node.codec import WireError, malformed
from bide_node.gateway_side import Announcement, Delivery
from bide_node.limits import HOLDS_FRAMES, PROTOCOL_TRAIT, VERSION_TRAIT
from bide_node.stopping import DEFAULT_MEMORY_TICKS

_CLOSED_BY: dict[int, ClosedBy] = {wire.ENOUGH: "enough", wire.DEADLINE: "deadline"}
# Nodes that have the same channels then share one copy of each name.
_field_of = lru_cache(4096)(str.lower)


def open_session(node: NodeState | None, announcement: Announcement, now_ms: int) -> NodeState:
    """The session goes on if the node has not rebooted. Otherwise a new one replaces it."""
    channels = [(_field_of(channel.name), channel.decimals) for channel in announcement.channels]
    if not all((each.name + each.unit).isprintable() for each in announcement.channels):
        raise malformed("a channel's name or unit has a control character")
    if node is None or node.boot != announcement.boot:
        past = dict([*node.past_boots, (node.boot, node.acknowledged)] if node else [])
        before, is_back = node, announcement.boot in past
        acknowledged = past.pop(announcement.boot, 0)
        watermark = SourceWatermark(complete_ms=now_ms - now_ms % announcement.every_ms)
        node = NodeState(announcement.boot, acknowledged, channels, watermark)
        node.past_boots = list(past.items())[-limits.REMEMBERED_BOOTS :]
        if before and is_back:
            reach_ms = before.complete_ms if before.acknowledged else 0
            node.came_back = max(acknowledged, announcement.acknowledged), reach_ms
        # A board that has a twin may reboot too.
        node.twin_ms = before.twin_ms if before else None
    node.acknowledged = max(node.acknowledged, announcement.acknowledged)
    node.returned_ms = now_ms
    node.takes_commands = announcement.traits is not None
    node.holds_frames = HOLDS_FRAMES in (announcement.traits or {})
    node.takes_extended_plans = (announcement.traits or {}).get(PROTOCOL_TRAIT, "1") != "1"
    node.version = printable((announcement.traits or {}).get(VERSION_TRAIT, "")) or None
    return node


def unpack(
    source: Source, node: NodeState, screen: Screen, delivery: Delivery, now_ms: int
) -> list[Sample]:
    """Acknowledge a new frame and return its samples. Raises WireError if it is out of order."""
    frame = delivery.frame
    if delivery.seq > node.acknowledged + 1:
        raise WireError("frame out of order", f"{delivery.seq} came after {node.acknowledged}")
    if frame.channels != len(node.channels):
        raise malformed(f"{frame.channels} channels, where {len(node.channels)} were announced")
    every_ms = source.tick_ms
    if now_ms > node.due_ms + limits.NODE_GRACE_MS:
        node.returned_ms = now_ms
    start_ms = _frame_start_ms(node, delivery, every_ms, now_ms)
    node.acknowledged = delivery.seq
    node.watermark.complete_ms = start_ms + frame.ticks * every_ms
    node.summarises = frame.plan_id != 0
    node.confirmed_id = frame.duty_id
    if frame.kind == wire.SUMMARY:
        samples = [_from_summaries(source.name, node, screen, delivery, start_ms, every_ms)]
    else:
        samples = _from_batch(node, screen, delivery, start_ms, every_ms)
    samples[0].skipped = frame.idle_ticks
    if node.clock_offset_ms:
        _flag(samples, node, "clock_estimated")
    if node.came_back and start_ms < node.came_back[1]:
        # Until now the other board looked like this one after a reboot, and its readings counted.
        _flag([each for each in samples if each.start_ms < node.came_back[1]], node, "two_boards")
    return samples


def estimate_beta(before: float | None, delivery: Delivery) -> float | None:
    """Use the node's own estimate, unless it counts no readings or skips ticks."""
    frame = delivery.frame
    if frame.beta_percent and not frame.idle_ticks:
        return frame.beta_percent / 100
    attempts = frame.ticks - frame.idle_ticks
    if not attempts or frame.kind == wire.SUMMARY:
        return before
    share = min(1, sum(max(row) < MISSING for _, row in delivery.rows) / attempts)
    weight = 1 if before is None else attempts / (attempts + DEFAULT_MEMORY_TICKS)
    return share * weight + (before or 0) * (1 - weight)


def _flag(samples: list[Sample], node: NodeState, flag: str) -> None:
    for sample in samples:
        for name, _ in node.channels:
            sample.flag(name, flag)


def _frame_start_ms(node: NodeState, delivery: Delivery, every_ms: int, now_ms: int) -> int:
    """A wrong clock is corrected by the same offset for as long as that fits, so frames abut."""
    frame = delivery.frame
    sent_ms = (frame.first_tick + frame.ticks - 1) * every_ms + delivery.age_ms
    offset_ms = node.clock_offset_ms
    tolerance_ms = max(every_ms, limits.NODE_CLOCK_TOLERANCE_MS)
    follows_last = frame.first_tick * every_ms + offset_ms == node.complete_ms
    ended_ms = now_ms - delivery.age_ms + every_ms
    has_waited = delivery.age_ms >= tolerance_ms or ended_ms <= (node.returned_ms or 0)
    if follows_last and has_waited and sent_ms + offset_ms <= now_ms:
        # The frame waited in the outbox. Its age leaves out any time without power.
        return node.complete_ms
    if abs(now_ms - sent_ms) <= limits.NODE_CLOCK_TOLERANCE_MS // 2:
        # The clock is right after all: an earlier frame was only slow to arrive.
        offset_ms = 0
    elif abs(now_ms - sent_ms - offset_ms) > tolerance_ms:
        offset_ms = (now_ms - sent_ms) // every_ms * every_ms
    start_ms = frame.first_tick * every_ms + offset_ms
    if start_ms < now_ms - MAX_DURATION_MS:
        raise malformed("it claims to be more than ten years old")
    node.clock_offset_ms = offset_ms
    return start_ms


def _from_batch(
    node: NodeState, screen: Screen, delivery: Delivery, start_ms: int, every_ms: int
) -> list[Sample]:
    # The first tick gives a sample even if it is empty: a source's first window starts there.
    rows = {0: [MISSING] * len(node.channels)} | dict(delivery.rows)
    scales = [(name, 10**decimals) for name, decimals in node.channels]
    samples = []
    for tick, row in rows.items():
        readings: dict[str, float | None] = {}
        rejected = {}
        for (name, scale), code in zip(scales, row, strict=True):
            if code < MISSING:
                readings[name] = code / scale
            elif code >= FAILED:
                rejected[name] = REASONS[code - FAILED]
        sample = screen.apply(start_ms + tick * every_ms, readings)
        for name, reason in rejected.items():
            sample.reject(name, reason)
        samples.append(sample)
    return samples


def _from_summaries(
    source: str, node: NodeState, screen: Screen, delivery: Delivery, start_ms: int, every_ms: int
) -> Sample:
    frame, digests, rejected = delivery.frame, {}, {}
    for (name, decimals), summary in zip(node.channels, delivery.summaries, strict=True):
        reasons = {}
        if any(summary.rejected):
            reasons = {reason: n for reason, n in zip(REASONS, summary.rejected, strict=True) if n}
        if summary.count:
            digest = _digest(summary, 10**decimals, start_ms, every_ms)
            if reason := screen.reason_to_reject_digest(name, digest):
                reasons[reason] = reasons.get(reason, 0) + summary.count
            else:
                digests[name] = screen.calibrate_digest(name, digest)
        if reasons:
            rejected[name] = reasons
    end_ms = start_ms + frame.ticks * every_ms
    block = Block(
        start_ms, end_ms, digests, rejected, frame.plan_id, _CLOSED_BY.get(frame.closed_by)
    )
    sample = Sample(source, end_ms - every_ms, {}, block=block)
    if frame.closed_by == wire.MERGED:
        _flag([sample], node, "merged")
    return sample


def _digest(summary: sums.Summary, scale: int, start_ms: int, every_ms: int) -> Digest:
    count, figures = summary.count, summary.sums
    total = figures[sums.TOTAL]
    return Digest(
        count,
        total=total / scale,
        spread=max(0, count * figures[sums.SQUARES] - total * total) / (count * scale * scale),
        low=summary.low / scale,
        high=summary.high / scale,
        first=(start_ms + summary.first_tick * every_ms, summary.first / scale),
        last=(start_ms + summary.last_tick * every_ms, summary.last / scale),
        area=figures[sums.AREA] * every_ms / (2 * scale),
        held_area=figures[sums.HELD] * every_ms / scale,
        gaps=float(figures[sums.GAPS]),
        steps=figures[sums.STEPS] / (scale * scale),
        bends=figures[sums.BENDS] / (sums.BEND_SCALE * scale) ** 2,
        bend_weight=figures[sums.BEND_WEIGHT] / sums.BEND_SCALE,
    )
