"""What can be read, but would spoil a mean if nothing were said."""

import pytest

START = 1_741_946_400


@pytest.mark.parametrize(
    ("head", "row"),
    [("time,t", "{0},{1}"), ("", '{{"time": {0}, "t": {1}}}'), ("", "air t={1} {0}")],
)
def test_a_stand_in_is_noted_however_late_it_comes(read, head, row):
    values = [*[-1000, -1234.5] * 1100, -99999.992, -9999]
    text = "\n".join([head, *(row.format(START + n, x) for n, x in enumerate(values))])
    found = read(text, missing=("-9999",))
    assert [each["t"] for each in found.values[-2:]] == [-99999.992, None]
    assert found.summary.splitlines()[:-1] == [
        "log.txt: -99999.992 was read as a value; "
        "if it stands for no reading, pass --missing=-99999.992"
    ]


def test_units_are_never_mixed_silently(read):
    rows = ["a,t,20,°C", "a,t,21,C", "a,t,68,°F", "b,t,68,°F", "b,t.,69,°F", "a,t,5,%"]
    lines = [f"{START + n},{row}" for n, row in enumerate(rows)]
    found = read("\n".join(["time,source,field,value,unit", *lines]))
    assert found.values == [{"t": 20}, {"t": 21}, {"t": 20}, {"t": 68}, {"t.": 69}, {"t": None}]
    assert "line 7, t: in %, after °C" in found.summary
    assert "'t' in different units (°C, °F)" in found.summary
    assert "'t' and 't.' were read as two fields" in found.summary
