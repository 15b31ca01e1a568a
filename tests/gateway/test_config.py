import pytest

from bide.config import load_config
from bide.errors import UsageError


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("[brokr]", "unknown key 'brokr'; did you mean 'broker'?"),
        ("[broker]\nuri = 'x'", "unknown key 'broker.uri'; did you mean 'url'?"),
        ("[[sources]]\ntopic = 'a'\nevry = '1s'", "'sources[1].evry'; did you mean 'every'?"),
        ("[[sources]]\nevery = '1s'", "sources[1]: lacks the key `topic`"),
        ("[[sources]]\ntopic = 'a'\nevery = 30", "sources[1].every: expected text in quotes"),
        ("[[sources]]\ntopic = 'a'\nevery = 'soon'", "sources[1]: every: 'soon' is not a duration"),
        ("[sources]\ntopic = 'a'", "sources: expected a list, got a table"),
        ("[broker]\nurl = 'http://x'", "broker: url: expected one like"),
        ("[broker]\nlisten = '0.0.0.0:1883'", "needs a username and a password"),
        ("[web]\nlisten = '8080'", "web: listen: expected a host and a port"),
        ("[web]\nlisten = '0.0.0.0:80'", "needs a token"),
        ("[queries]\nq = 5", "queries.q: expected text in quotes"),
        ("[queries]\nq = 'SELECT'", "query 'q', line 1, column 7"),
        ("[queries]\n'a/#' = 'SELECT'", "cannot name a query"),
        ("timezone = 'Europe/Berlim'", "did you mean 'Europe/Berlin'?"),
        ("[sensors]\nt = 'ds18b2'", "did you mean 'ds18b20'?"),
        ("[sensors]\nx = 'dht22'", "write dht22.temperature or dht22.humidity"),
        ("[presets.p]\nmin = 2\nmax = 1", "presets.p: min is greater than max"),
        ("[windows]\ngrace = 'no'", "windows.grace: 'no' is not a duration"),
        ("[store\n", "line 1"),
        ("[queries]\n[web]\n[queries] # more", "line 3: the file already has [queries]; move"),
        ("\ntimezone\u00a0= 'UTC'", "line 2, column 9: found a no-break space (U+00A0); replace"),
        ("timezone = 'UTC'\u00a0", "line 1, column 17: found a no-break space"),
        ("[store]\r\n\u202f path = 'a'", "line 2, column 1: found a narrow no-break space"),
        ("\u200btimezone = 'UTC'", "zero width space (U+200B); it is invisible"),
        ("timezone = \u201cUTC\u201d", "replace it with a straight quote"),
    ],
)
def test_a_mistake_is_named(tmp_path, toml, words):
    file = tmp_path / "bide.toml"
    file.write_text(toml, encoding="utf-8")
    with pytest.raises(UsageError) as caught:
        load_config(file)
    assert words in str(caught.value)
    assert str(caught.value).startswith(str(file))


def test_paths_credentials_and_presets(tmp_path):
    file = tmp_path / "bide.toml"
    file.write_text(
        "\ufeff[broker]\nurl = 'mqtts://me:p%40ss@hub'\n"
        "[sensors]\nTemperature = 'dht22'\n[sensors.'pond/*']\ntemperature = 'ds18b20'",
        encoding="utf-8",
    )
    config = load_config(file)
    assert config.store.path == str(tmp_path / "bide.db")
    assert (config.broker.address, config.broker.credentials) == (("hub", 8883), ("me", "p@ss"))
    limits = [config.settings(True).presets_of(name)["temperature"].max for name in ("a", "pond/1")]
    assert limits == [80, 125]
