"""A report as one printable page, as CSV and as JSON."""

import csv
import io
from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import timedelta, tzinfo
from hashlib import sha256
from html import escape
from pathlib import Path

import msgspec

from bide.core.text import counted, printable, spreadsheet_safe
from bide.core.times import MINUTE_MS, format_time, parse_zone, to_datetime
from bide.service.history.ranges import Range
from bide.service.history.report import FieldReport, Report, ReportedAlarm, SourceReport
from bide.service.history.report_chart import draw

MEDIA_TYPES = {"html": "text/html", "csv": "text/csv", "json": "application/json"}

_STYLE = Path(__file__).with_name("report.css").read_text("utf-8")
# The page carries its own style, so a Content-Security-Policy must allow that by its hash.
STYLE_SOURCE = f"'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"

_LISTED_ALARMS = 50
_CSV_HEAD = (
    *("from", "to", "source", "field", "unit", "readings", "minimum", "mean", "maximum"),
    *("range_low", "range_high", "out_of_range_seconds", "maybe_out_of_range_seconds"),
    *("coverage", "gaps", "gap_seconds", "longest_gap_seconds", "alarms"),
)
_KEY = (
    "In each chart, the line is the mean and the band reaches from the minimum to the maximum."
    " Dashed lines bound the range, and grey marks a gap. Coverage is the share of the expected"
    " readings that were usable. Time in a gap counts as neither in nor out of range."
)


def render(report: Report, format: str) -> str:
    if format == "json":
        return msgspec.json.encode(report).decode() + "\n"
    return _as_csv(report) if format == "csv" else _as_html(report)


def _as_csv(report: Report) -> str:
    text, zone = io.StringIO(), parse_zone(report.zone)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_HEAD)
    for source in report.sources:
        for field in source.fields:
            limits = field.range or Range()
            longest_ms = max((end - start for start, end in field.longest_gaps), default=0)
            writer.writerow(
                (
                    *(format_time(each, zone) for each in (report.from_ms, report.to_ms)),
                    *map(spreadsheet_safe, (source.name, field.name, field.unit)),
                    field.readings,
                    *map(_figure, (field.minimum, field.mean, field.maximum)),
                    *map(_figure, (limits.low, limits.high)),
                    *map(_seconds, (field.out_of_range_ms, field.maybe_out_of_range_ms)),
                    _figure(field.coverage),
                    *(field.gaps, _seconds(field.gap_ms), _seconds(longest_ms), len(source.alarms)),
                )
            )
    return text.getvalue()


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.10g}"


def _seconds(length_ms: int | None) -> str:
    return "" if length_ms is None else _figure(length_ms / 1000)


def _as_html(report: Report) -> str:
    zone = parse_zone(report.zone)
    title = f"Report for {_period(report, zone)}"
    span = f"From {_time(report.from_ms, zone, True)} to {_time(report.to_ms, zone, True)}"
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
        f'<p class="quiet">{span}, in the time zone {_text(report.zone)}. Made by Bide.</p>',
        *(f'<p class="note">{_text(note)}</p>' for note in report.notes),
    ]
    if report.sources:
        parts += [_overview(report), f'<p class="quiet">{_KEY}</p>']
    for number, source in enumerate(report.sources, 1):
        parts.append(f'<h2 id="source-{number}">{_text(source.name)}</h2>')
        parts += [_field(field, report, zone) for field in source.fields]
        parts.append(_alarms(source.alarms, zone))
    if report.other_alarms:
        parts += ["<h2>Other alarms</h2>", _alarms(report.other_alarms, zone)]
    return "\n".join([*parts, "</html>\n"])


def _overview(report: Report) -> str:
    figures = "Minimum", "Mean", "Maximum", "Out of range", "Coverage", "Gaps", "Alarms"
    rows = [
        _overview_row(number, source, field)
        for number, source in enumerate(report.sources, 1)
        for field in source.fields
    ]
    return _table(["Source", "Field"], figures, rows)


def _overview_row(number: int, source: SourceReport, field: FieldReport) -> str:
    is_first, alarms = field is source.fields[0], len(source.alarms)
    link = f'<a href="#source-{number}">{_text(source.name)}</a>' if is_first else ""
    low, high = (field.range or Range()).bounds
    # Rounding must not make a coverage with gaps read as 100%.
    coverage = "–" if field.coverage is None else f"{int(field.coverage * 1000 + 1e-6) / 10:g}%"
    cells = [
        _cell(_value(field.minimum), is_bad=field.minimum is not None and field.minimum < low),
        _cell(_value(field.mean)),
        _cell(_value(field.maximum), is_bad=field.maximum is not None and field.maximum > high),
        _cell(_out_of_range(field), bool(field.out_of_range_ms or field.maybe_out_of_range_ms)),
        _cell(coverage, is_bad=field.coverage == 0),
        _cell(f"{field.gaps:,}"),
        _cell(f"{alarms:,}" if is_first else "", is_bad=alarms > 0),
    ]
    return f'<td class="name">{link}</td><td class="name">{_label(field)}</td>{"".join(cells)}'


def _field(field: FieldReport, report: Report, zone: tzinfo) -> str:
    facts = [counted(field.readings, "reading")]
    if field.range:
        facts.append(_describe_range(field.range))
    parts = [f"<figcaption><b>{_label(field)}</b>: {'; '.join(facts)}</figcaption>"]
    if field.chart.mean:
        parts.append(draw(field, report.from_ms, report.to_ms, zone))
    if field.gaps:
        gaps = (
            f"{_duration(end_ms - start_ms)} from {_time(start_ms, zone)}"
            for start_ms, end_ms in field.longest_gaps
        )
        lead = "Gaps" if field.gaps > 1 else "Gap"
        if field.gaps > len(field.longest_gaps):
            lead = f"{field.gaps:,} gaps, {_duration(field.gap_ms)} in all. The longest"
        parts.append(f'<p class="quiet">{lead}: {"; ".join(gaps)}.</p>')
    return f"<figure>{''.join(parts)}</figure>"


def _alarms(alarms: Sequence[ReportedAlarm], zone: tzinfo) -> str:
    if not alarms:
        return '<p class="quiet">No alarms.</p>'
    rows = []
    for alarm in alarms[:_LISTED_ALARMS]:
        times_ms = alarm.opened_ms, alarm.acknowledged_ms, alarm.closed_ms
        times = "".join(_cell("–" if each is None else _time(each, zone)) for each in times_ms)
        rows.append(f'<td class="name">{_text(alarm.title)}</td>{times}')
    table = _table(["Alarm"], ["Opened", "Acknowledged", "Closed"], rows)
    more = len(alarms) - _LISTED_ALARMS
    return table + f'<p class="quiet">And {more:,} later ones.</p>' * (more > 0)


def _table(names: Iterable[str], figures: Iterable[str], rows: Iterable[str]) -> str:
    head = [f"<th>{each}</th>" for each in names]
    head += [f'<th class="number">{each}</th>' for each in figures]
    body = "".join(f"<tr>{row}</tr>\n" for row in rows)
    return f'<div class="wide"><table><thead><tr>{"".join(head)}</tr></thead>\n{body}</table></div>'


def _cell(text: str, is_bad: bool = False) -> str:
    return f'<td class="number{" bad" * is_bad}">{text}</td>'


def _text(text: str) -> str:
    return escape(printable(text))


def _label(field: FieldReport) -> str:
    return _text(f"{field.name} ({field.unit})" if field.unit else field.name)


def _value(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e15 else f"{value:.4g}"


def _out_of_range(field: FieldReport) -> str:
    if field.out_of_range_ms is None or field.minimum is None:
        return "–"
    least_ms, doubt_ms = field.out_of_range_ms, field.maybe_out_of_range_ms
    if not doubt_ms:
        return _duration(least_ms)
    most = f"up to {_duration(least_ms + doubt_ms)}"
    return f"{_duration(least_ms)},<br>{most}" if least_ms else most


def _describe_range(limits: Range) -> str:
    bounds = []
    if limits.low is not None:
        bounds.append(f"{'above' if limits.is_low_open else 'at least'} {limits.low:.10g}")
    if limits.high is not None:
        bounds.append(f"{'below' if limits.is_high_open else 'at most'} {limits.high:.10g}")
    rules = " and ".join(f"“{_text(rule)}”" for rule in limits.rules)
    origin = f", by the rule{'s' * (len(limits.rules) > 1)} {rules}" if rules else ""
    return f"in range if {' and '.join(bounds)}{origin}"


def _duration(length_ms: int) -> str:
    if length_ms < MINUTE_MS:
        return f"{length_ms / 1000:.3g} s" if length_ms else "0"
    hours, minutes = divmod(round(length_ms / MINUTE_MS), 60)
    parts = zip((*divmod(hours, 24), minutes), ("d", "h", "min"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def _time(time_ms: int, zone: tzinfo, with_year: bool = False) -> str:
    moment = to_datetime(time_ms, zone)
    return f"{moment.day} {moment:%b{' %Y' * with_year}, %H:%M}"


def _period(report: Report, zone: tzinfo) -> str:
    first, last = to_datetime(report.from_ms, zone), to_datetime(report.to_ms - 1, zone)
    is_month = (first.year, first.month, first.day) == (last.year, last.month, 1)
    if is_month and (last + timedelta(days=1)).day == 1:
        return f"{first:%B %Y}"
    days = dict.fromkeys(f"{each.day} {each:%B %Y}" for each in (first, last))
    return " to ".join(days)
