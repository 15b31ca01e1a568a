import re
from urllib.parse import unquote

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bide.records import Block, Digest, Result, Sample
from bide.service.outputs.line_protocol import result_line, sample_line

RESULT = Result(
    "rooms", "lab 7", "t", "1970-01-01T01:00:00+01:00", "1970-01-01T01:01:00+01:00",
    18, 0.5, 5, 6, 1, "clock", 0, ("partial", "stuck"),
)  # fmt: skip


def test_a_result():
    assert result_line(RESULT) == (
        r"bide_results,name=t,query=rooms,source=lab\ 7 value=18.0,has_value=1.0,margin=0.5,"
        "used=5.0,expected=6.0,rejected=1.0,revision=0.0,seconds=60.0,"
        'closed_by="clock",flags="partial stuck" 60000000000'
    )


def test_every_value_is_a_float_so_that_the_first_does_not_fix_another_type():
    lines = (result_line(replace(RESULT, value=value)) for value in (18, 18.25, True, False, 0))
    assert [re.search(" value=(.*?),", line)[1] for line in lines] == [
        "18.0", "18.25", "1.0", "0.0", "0.0",
    ]  # fmt: skip


def test_a_null_is_no_value_and_no_tag():
    line = result_line(replace(RESULT, source=None, value=None, margin=None, tags={"room": None}))
    assert line.startswith("bide_results,name=t,query=rooms has_value=0.0,used=5.0,")


def test_tags_and_fields_cannot_take_the_place_of_others():
    tags = {"name": "a", "tag_name": "b", "time": "c", "_field": "d", "room": "e"}
    assert result_line(replace(RESULT, source=None, tags=tags)).startswith(
        "bide_results,name=t,query=rooms,room=e,tag__field=d,tag_name=a,tag_tag_name=b,tag_time=c "
    )
    sample = Sample("lab", 1, {"time": 1, "source": 2, "a=b": 3}, {'x"': "range"})
    assert sample_line(sample) == (
        r'bide_readings,source=lab field_time=1.0,field_source=2.0,a\=b=3.0,rejected="x\": range"'
        " 1000000"
    )


def test_a_summary_and_an_empty_one():
    digest = Digest(4, 10, 0, 1, 4, (0, 1), (3, 4), 0, 0, 0, 0, 0, 0)
    block = Block(0, 40_000, {"t": digest}, {"t": {"range": 2}}, 1, None)
    assert sample_line(Sample("lab", 30_000, {}, block=block)) == (
        "bide_readings,source=lab summary_seconds=40.0,t_count=4.0,t_mean=2.5,t_min=1.0,t_max=4.0,"
        'rejected="t: 2 range" 30000000000'
    )
    assert sample_line(Sample("lab", 0, {})) is None


@given(st.text(st.sampled_from('\\\n\r\t ,="%5C0Aé\u2028\ud800#'), min_size=1))
def test_any_name_is_one_tag_of_one_line_and_can_be_read_back(name):
    line = sample_line(Sample(name, 0, {"x": 1}))
    tag = re.fullmatch(r"bide_readings,source=((?:[^\\, =]|\\[, =])+) x=1.0 0", line)[1]
    assert line.isprintable()
    assert unquote(tag.replace("\\", ""), errors="surrogatepass") == name
