import pytest

from bide.config import load_config
from bide.errors import UsageError


def tinyos(layout, more=""):
    return f'format = "tinyos"\n[[serial.messages]]\ntype = 1\nlayout = "{layout}"\n{more}'


def text(line):
    return f'format = "contiki"\n[[serial.messages]]\nline = "{line}"'


ONE = "nx_uint8_t light;"


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ('format = "tiny"', "did you mean 'tinyos'"),
        ("baud = 0", "baud: it must lie between"),
        ('every = "1s"', "a Bide node describes itself"),
        ('format = "contiki"\nevery = "often"', "every: "),
        ('format = "contiki"\nname = "lab/{id}"', "the only placeholder"),
        ('format = "contiki"\nreference_volts = nan', "reference_volts"),
        ('format = "tinyos"', "TinyOS needs a"),
        ('format = "tinyos"\nmessages = [{ type = 1 }]', "give type and layout"),
        ('format = "tinyos"\nmessages = [{ line = "{x}" }]', "needs a type and a layout"),
        (
            tinyos("uint16_t x;"),
            r"messages\[1\]: layout: unknown type 'uint16_t'; did you mean 'nx_",
        ),
        (tinyos("nx_uint8_t x[N];"), "as a number"),
        (tinyos("nx_uint8_t x:4;"), "no bit fields"),
        (tinyos("nx_uint8_t x nx_uint8_t y"), "cannot read"),
        (tinyos("nx_uint8_t x, X;"), "two members"),
        (tinyos("nx_uint16_t x[200];"), "it has 400 bytes"),
        (tinyos("nx_uint8_t x[2];"), "give their period"),
        (tinyos("nx_uint8_t x[2], y[3];"), "equally long"),
        (tinyos("nx_uint8_t node;"), "1 to 128 fields"),
        (tinyos("nx_uint8_t x, id[2];", 'node = "id"'), "is an array"),
        (tinyos("nx_uint8_t x, y;", 'rename.x = "Y"'), "two fields are named 'y'"),
        (tinyos(ONE, 'sequence = "count"'), "sequence: there is no 'count'"),
        (tinyos(ONE, 'convert.lite = "par_light"'), "did you mean 'light'"),
        (tinyos(ONE, 'convert.light = "par_lite"'), "did you mean 'par_light'"),
        (tinyos(ONE, 'convert.light = "par_light"\nunits.light = "V"'), "already has the unit"),
        (tinyos(ONE, f'[[serial.messages]]\ntype = 1\nlayout = "{ONE}"'), "two have the type 1"),
        (text("{a}{b}"), "cannot be told apart"),
        (text("{a} {A}"), "the same name"),
        (text("{whole}.{part}"), "includes its decimals"),
        (text("T=%d {a}"), "write {name} for '%d'"),
        (text("{air temp} {a}"), "write {name} for '{air temp}'"),
    ],
)
def test_a_wrong_table_is_refused_with_its_place(toml, complaint, tmp_path):
    (tmp_path / "bide.toml").write_text(f'[[serial]]\nport = "mote"\n{toml}')
    with pytest.raises(UsageError, match=r"serial\[1\].*" + complaint):
        load_config(tmp_path / "bide.toml")
