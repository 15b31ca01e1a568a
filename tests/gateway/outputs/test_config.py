import re
from pathlib import Path

import pytest

from bide.config import load_config
from bide.config.outputs import HomeAssistantConfig
from bide.errors import UsageError

INFLUX = "[outputs.influx]\nurl = 'http://127.0.0.1:8086'\n"
HOOK = "[[outputs.webhooks]]\nurl = 'http://127.0.0.1/hunter2'\n"
EMAIL = (
    "[outputs.email]\nhost = 'smtp.example.org'\nfrom = 'a@example.org'\nto = ['b@example.org']\n"
)
PHONE = "[[outputs.apprise]]\nurl = 'ntfy://hunter2'\n"
FAN = "[[outputs.mqtt]]\nrule = 'r'\ntopic = 'fan'\non_true = 'ON'\non_false = 'OFF'\n"
LOGIN = "username = 'me'\npassword = 'hunter2'\n"


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[outputs.home_assistant]", "did you mean 'homeassistant'?"),
        ("outputs.homeassistant.discovery_prefix = 'a/#'", "discovery_prefix: expected a topic"),
        ("[outputs.influx]\nbucket = 'b'", "outputs.influx: lacks the key"),
        (INFLUX, "outputs.influx: give either a bucket"),
        (INFLUX + "database = 'd'\norg = 'o'", "org goes with a bucket"),
        (INFLUX + "bucket = 'b'\npassword = 'hunter2'", "a username and a password"),
        (INFLUX + 'bucket = "b"\ntoken = "hunter2\\n"', "token: expected one line"),
        (INFLUX.replace("8086", "8086/write?p=hunter2"), "Bide adds the write endpoint"),
        (HOOK.replace("http:", "file:"), "outputs.webhooks[1]: url: expected one like"),
        (HOOK.replace("0.1/", "0.1:x/"), "url: expected one like"),
        (HOOK.replace("0.0.1", ".1"), "url: expected one like"),
        (HOOK.replace("hunter2", "hunter2 é"), "url: percent-encode"),
        (HOOK + 'headers = { Key = "hunter2\\r\\nX: y" }', "headers.Key: expected one line"),
        (HOOK + HOOK, "two webhooks have the same url"),
        (EMAIL.replace("smtp.", "me:hunter2@smtp."), "outputs.email: host: expected a name"),
        (EMAIL.replace("smtp.example.org", "10.0.0.1:25"), "with no port"),
        (EMAIL.replace("'b@example.org'", ""), "to: list at least one"),
        (EMAIL.replace("b@", "b@x.org, c@"), "to: expected a bare address"),
        (EMAIL.replace("a@", "é@"), "from: expected a bare address"),
        (EMAIL + "password = 'hunter2'", "both a username and a password"),
        (EMAIL + LOGIN.replace("2", "2é"), "one line of ASCII"),
        (EMAIL + LOGIN + "security = 'none'", "would send the password in the clear"),
        (EMAIL + "security = 'ssl'", "outputs.email.security"),
        (EMAIL + "port = 465", "needs security = 'tls'"),
        (EMAIL + "subject = '$titel'", "subject: there is no $titel; did you mean 'title'?"),
        (HOOK + """template = '{"text": $text}'""", "template: this does not give JSON"),
        (HOOK + "format = 'text'\ntemplate = 'costs 5 $'", "write $$ for a dollar sign"),
        (HOOK + "markup = 'html'", "describe a template"),
        (HOOK + "template = '1'\nheaders.Key = '$hunter2'", "headers.Key: a $ must start"),
        (HOOK.replace("127.0.0.1", "$source") + "template = '1'", "only in its path and query"),
        (HOOK + "min_interval = '5'", "min_interval: '5' is not a duration"),
        (PHONE.replace("ntfy://", ""), "outputs.apprise[1]: url: expected one Apprise URL"),
        (PHONE + PHONE, "the same url"),
        (FAN.replace("'fan'", "'fan/#'"), "outputs.mqtt[1]: topic: expected"),
        (FAN.replace("OFF", "ON"), "would never switch"),
        (FAN + FAN, "the same topic"),
    ],
)
def test_a_mistake_names_its_place_and_no_secret(tmp_path, toml, message):
    (tmp_path / "bide.toml").write_text(toml)
    with pytest.raises(UsageError) as raised:
        load_config(tmp_path / "bide.toml")
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_the_examples_in_the_manual_load(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "reference" / "outputs.md").read_text(
        encoding="utf-8"
    )
    (tmp_path / "bide.toml").write_text("".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))
    outputs = load_config(tmp_path / "bide.toml").outputs
    assert outputs.homeassistant == HomeAssistantConfig()
    assert (outputs.influx.bucket, outputs.webhooks[0].rules) == ("sensors", ("frost",))
