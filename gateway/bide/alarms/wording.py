"""What an alarm says. All of it is plain text, with devices' names made printable."""

from datetime import tzinfo

from bide.alarms import limits
from bide.alarms.alarm import Alarm, Kind, Trouble
from bide.core.notifications import AlarmReading, Notification, Transition
from bide.core.text import printable
from bide.core.times import describe_duration, format_time, to_datetime
from bide.records import Result

# For each kind: the title of the alarm, that of its all-clear, and what there may be several of.
_TITLES = {
    Kind.LOST: ("Lost", "Back", "sources"),
    Kind.REJECTED: ("Bad readings", "Readings good again", "sources"),
    Kind.MISSING: ("Readings missing", "Readings back", "sources"),
    Kind.BATTERY: ("Low battery", "Battery good again", "sources"),
    Kind.TWIN: ("Two boards with one name", "One board again", "names"),
    Kind.CLOCK: ("Wrong clock", "Clock right again", "sources"),
    Kind.OUTPUT: ("Output failing", "Output working again", "outputs"),
    Kind.DISK: ("Disk nearly full", "Disk has room again", "disks"),
    Kind.BROKER: ("Unreachable", "Reached again", "brokers"),
}
_MORE_MAY_FOLLOW = "Sources that report less often may join this alarm, with no further message."


def clock_time(time_ms: int, zone: tzinfo) -> str:
    moment = to_datetime(time_ms, zone)
    return f"{moment:%H:%M} on {moment.day} {moment:%b}"


def title_of(alarm: Alarm) -> str:
    if alarm.result:
        return rule_title(alarm.result)
    return _health_title(alarm, is_all_clear=False)


def rule_title(result: Result) -> str:
    return printable(": ".join(filter(None, (result.name, result.group))))


def details_of(alarm: Alarm, zone: tzinfo) -> list[str]:
    """What raised the alarm, and what has changed since, in a sentence for each line."""
    if alarm.kind is Kind.RULE:
        lines = _reading_lines(alarm.reading, alarm.raised_ms, zone)
        if alarm.unknown_since_ms is not None and alarm.closed_ms is None:
            since = clock_time(alarm.unknown_since_ms, zone)
            lines.append(f"The rule has been unknown since {since}, for lack of readings.")
        return lines
    shown = _shown(alarm)
    named, lines = shown[: limits.NAMED_IN_A_MESSAGE], []
    if recovered := len(alarm.troubles) - len(shown):
        lines.append(f"{recovered} of {len(alarm.troubles)} have recovered.")
    lines += (printable(f"{each.name}: {each.detail}.") for each in named)
    if len(shown) > len(named):
        lines.append(f"And {len(shown) - len(named)} more.")
    return lines


def notification_of(
    alarm: Alarm,
    transition: Transition,
    time_ms: int,
    zone: tzinfo,
    result: Result | None = None,
    reading: AlarmReading | None = None,
) -> Notification:
    """`result` and `reading` are those that have just made a rule true or false, if any have."""
    title, age = title_of(alarm), describe_duration(max(1000, time_ms - alarm.raised_ms))
    if result:
        change = "is no longer" if transition == "cleared" else "has become"
        lines = [f"The rule {alarm.rule} {change} true.", *_reading_lines(reading, time_ms, zone)]
    else:
        lines = details_of(alarm, zone)
    ending = "" if alarm.closed_ms else f"To acknowledge: bide alarms ack {alarm.id}"
    if transition == "cleared":
        ending = f"Alarm {alarm.id} has cleared, after {age}."
        title = f"Cleared: {title}" if result else _health_title(alarm, is_all_clear=True)
        lines = lines if result else [_names(list(alarm.troubles.values()))]
    elif transition == "reminder":
        title, lines = f"Reminder: {title}", [f"This began {age} ago.", *lines]
    elif is_outage(alarm) and len(alarm.present) == len(alarm.troubles):
        lines.append(_MORE_MAY_FOLLOW)
    return Notification(
        alarm_id=str(alarm.id),
        subject=alarm.subject,
        kind=alarm.kind.value,
        transition=transition,
        time=format_time(time_ms, zone),
        title=title,
        text="\n\n".join(filter(None, ("\n".join(lines), alarm.rule_text, ending))),
        sources=tuple(each.name for each in _shown(alarm)) if alarm.sources else (),
        rule=alarm.rule,
        reading=reading if result else alarm.reading,
        result=result or alarm.result,
    )


def is_outage(alarm: Alarm) -> bool:
    return alarm.kind is Kind.LOST and len(alarm.present) >= limits.OUTAGE_SOURCES


def _shown(alarm: Alarm) -> list[Trouble]:
    """A closed alarm is about all that it ever held."""
    return list(alarm.troubles.values()) if alarm.closed_ms else alarm.present


def _health_title(alarm: Alarm, is_all_clear: bool) -> str:
    (raised, cleared, several), shown = _TITLES[alarm.kind], _shown(alarm)
    who = printable(shown[0].name) if len(shown) == 1 else f"{len(shown)} {several}"
    return f"{cleared if is_all_clear else raised}: {who}"


def _names(troubles: list[Trouble]) -> str:
    if len(troubles) == 1:
        return ""
    named = [printable(each.name) for each in troubles[: limits.NAMED_IN_A_MESSAGE]]
    rest = len(troubles) - len(named)
    return ", ".join(named) + (f" and {rest} more." if rest else ".")


def _reading_lines(reading: AlarmReading | None, time_ms: int, zone: tzinfo) -> list[str]:
    if reading is None:
        return []
    what = f"{reading.operator}({reading.field})" if reading.operator else reading.field
    line = f"{what} was {reading} at {clock_time(time_ms, zone)}."
    return [printable(f"{reading.source}: {line}" if reading.source else line)]
