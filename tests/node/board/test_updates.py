"""Updates of real bundles, on real MicroPython and littlefs, through cuts, losses and forgery."""

import hmac
from functools import cache, partial
from itertools import count

import pytest

from bide_node.codec import seal
from bide_node.update import UPDATE, UPDATE_START, messages
from bide_node.update.slots import SLOTS, main_text
from bide_tools.flash.update import locked_pieces
from node.board.updating import NAME, SECRET, Gateway, Version, boards
from support.sizes import sizes

DEEP = 'every = "30s"\nsleep = "deep"'
FASTER = 'every = "20s"\nsleep = "deep"\nwatchdog = false'
# The gateway is away between these seconds, so the node has frames in flash when an update comes.
OUTAGE = 60, 300
MUTE_AFTER_SLEEP = "if rig.board.has_slept: rig.board.line.write = len"
HANG = "while True: time.sleep_ms(500)"


@pytest.fixture(scope="module")
def run(micropython):
    with boards(micropython) as run_board:
        yield run_board


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    return cache(partial(Version, tmp_path_factory.mktemp("versions")))


@pytest.fixture(scope="module")
def old(version):
    return version("x", DEEP, is_new=False)


@pytest.fixture(scope="module")
def new(version):
    """It has other channels and another period, and so cannot read the old one's outbox."""
    return version("yz", FASTER)


def after_an_outage(update, pieces=None, tamper=lambda message: [message]):
    def carry(seconds, message):
        return [] if OUTAGE[0] <= seconds < OUTAGE[1] else tamper(message)

    return Gateway({OUTAGE[0]: lambda gateway: gateway.update(update, pieces)}, carry)


def assert_installed(life, new, slot=SLOTS[1]):
    assert (str(life.update), life.version) == ("installed", new.name), life.console
    assert life.main == main_text(slot)


def assert_kept(life, old, reason):
    """The old version runs and delivers, and has lost none of its readings."""
    assert life.update.stage == "failed" and reason in life.update.reason
    assert (life.version, life.main) == (old.name, main_text(SLOTS[0]))
    assert SLOTS[1] not in life.files
    last_name, last_ms = life.read[-1]
    assert last_name == "x" and not life.undelivered("x", last_ms / 1000 - 150)


@pytest.mark.full
def test_an_update_changes_the_channels_and_loses_no_reading(run, old, new):
    life = run(old, after_an_outage(new), 600)
    assert_installed(life, new)
    assert life.undelivered("x", 600) == []
    assert {name for name, _ in life.gateway.readings} == {"x", "y", "z"}
    assert SLOTS[0] in life.files, "the old version is kept"
    sent = b"".join(life.gateway.sent)
    assert SECRET.encode() in b"".join(new.bundle.values()) and SECRET.encode() not in sent
    assert len(sent) < sum(map(len, new.bundle.values())) / 3, "only changed files travel"
    # Only the wake-ups from the offer to the end of the trial load any of the update's code.
    loads = ["bide_updater" in each or "bide_trial" in each for each in life.loaded]
    assert 2 <= sum(loads) <= 4 and not loads[-1]


@pytest.mark.full
@pytest.mark.parametrize("keys", ['sleep = "none"', 'sleep = "light"\nwatchdog = false'])
def test_nodes_that_never_restart_are_updated_too(run, version, keys):
    new = version("yz", f'every = "20s"\n{keys}')
    life = run(version("x", keys), after_an_outage(new), 900)
    assert_installed(life, new)
    assert life.undelivered("x", 900) == []
    assert len(life.boots) == 2


@sizes("stride", 71, 1)
def test_a_power_cut_at_any_flash_write_only_delays_an_update(run, old, new, stride):
    whole = run(old, after_an_outage(new), 600)
    assert whole.writes > 100
    for write in range(1, whole.writes + 1, stride):
        life = run(old, after_an_outage(new), 720, cut_at_write=write)
        assert_installed(life, new)
        # A cut takes the open window with it, update or not. All before that was in flash.
        assert life.undelivered("x", min(OUTAGE[1], life.cut_ms / 1000 - 130)) == [], write


@pytest.mark.full
def test_a_power_cut_at_any_write_of_a_rollback_still_ends_on_the_old_version(run, old, new):
    writes = run(old, after_an_outage(new), 500, at_start="1 / 0").writes
    for write in range(writes - 30, writes + 1):
        life = run(old, after_an_outage(new), 720, cut_at_write=write, at_start="1 / 0")
        assert "crashed" in life.update.reason
        assert (life.version, life.main) == (old.name, main_text(SLOTS[0]))


@sizes("stride", 17, 1)
def test_the_loss_of_any_message_only_delays_an_update(run, old, new, stride):
    def losing(lost, numbers):
        return after_an_outage(new, tamper=lambda message: [message] * (next(numbers) != lost))

    run(old, losing(None, numbers := count()), 500)
    total = next(numbers)
    assert total > 30
    for lost in range(0, total, stride):
        life = run(old, losing(lost, count()), 720)
        assert_installed(life, new)
        assert life.undelivered("x", 720) == [], lost


def test_an_update_goes_on_over_many_wakes_through_copies_damage_and_restarts(run, old, new):
    numbers = count()

    def tamper(seconds, message):
        if not message.startswith(UPDATE_START):
            return [message]
        number = next(numbers)
        damaged = message[:20] + bytes(len(message) - 20) if len(message) > 20 else b"\x1d"
        return [[message, message], [damaged, message], [message], [], [], [damaged]][number % 6]

    script = {60: lambda gateway: gateway.update(new)}
    script |= dict.fromkeys(range(100, 1000, 100), Gateway.restart)
    life = run(old, Gateway(script, tamper), 2400)
    assert_installed(life, new)
    assert sum("bide_updater" in each for each in life.loaded) > 5


@pytest.mark.parametrize(
    ("at_start", "at_read", "reason"),
    [
        ("raise ValueError('no such pin')", "pass", "crashed: ValueError: no such pin"),
        ("pass", HANG, "hung or lost power 3 times"),
        pytest.param(HANG, "pass", "hung", marks=pytest.mark.full),
        pytest.param("rig.board.has_slept and 1 / 0", "pass", "ZeroDiv", marks=pytest.mark.full),
        pytest.param(
            "rig.board.line.write = len", "pass", "could not deliver", marks=pytest.mark.full
        ),
        pytest.param(MUTE_AFTER_SLEEP, "pass", "could not deliver", marks=pytest.mark.full),
    ],
)
def test_a_bad_version_gives_way_to_the_old_one(run, old, new, at_start, at_read, reason):
    life = run(old, after_an_outage(new), 1100, at_start=at_start, at_read=at_read)
    assert_kept(life, old, reason)


@pytest.mark.full
def test_the_old_version_delivers_what_a_failed_one_has_read(run, version, old):
    life = run(old, after_an_outage(version("x", DEEP)), 1300, at_start=MUTE_AFTER_SLEEP)
    assert_kept(life, old, "could not deliver")


def test_an_update_for_another_node_is_refused(run, old, new):
    pieces = locked_pieces(new.bundle, bytes(32), 1)
    assert_kept(run(old, after_an_outage(new, pieces), 600), old, "another key")


@pytest.mark.parametrize("forgery", ["content", "place", "update"])
def test_a_forged_piece_with_a_right_checksum_is_never_stored(run, old, new, forgery):
    pieces = list(new.pieces(2))
    # After the header come the update's number and the piece's index.
    locked = {
        "content": pieces[3][7:-5] + bytes([pieces[3][-5] ^ 1]),
        "place": pieces[4][7:-4],
        "update": new.pieces(1)[3][7:-4],
    }
    pieces[3] = seal(UPDATE, 0, (2, 3), locked[forgery])
    life = run(old, after_an_outage(new, pieces), 600)
    assert life.gateway.sent.count(pieces[3]) > 1 and pieces[4] not in life.gateway.sent
    assert (life.update.stage, life.version) == ("sending", old.name)
    assert life.undelivered("x", 450) == []


def test_a_file_that_is_not_as_listed_is_never_started(run, old, new):
    pieces = list(new.pieces())
    pieces[3] = messages.lock(new.key, 1, 3, bytes(messages.PIECE_BYTES))
    assert_kept(run(old, after_an_outage(new, pieces), 600), old, "reads back wrong")


def test_a_full_flash_fails_the_update_and_is_freed(run, old, new):
    assert_kept(run(old, after_an_outage(new), 600, blocks=28), old, "it is full")


def test_an_older_update_cannot_be_played_again(run, old, new):
    script = {
        60: lambda gateway: gateway.update(new),
        300: lambda gateway: gateway.update(old, old.pieces(2)),
        900: lambda gateway: gateway.update(new),
    }
    life = run(old, Gateway(script), 1200)
    assert [str(each) for each in life.gateway.outcomes] == ["None", "installed", "installed"]
    assert "has had a later update" in life.update.reason
    assert (life.version, life.main) == (old.name, main_text(SLOTS[0]))


def test_an_update_that_is_cancelled_on_trial_goes_back(run, old, new):
    def cancel_on_trial(seconds, message):
        if seconds > 60 and gateway.firmware.update.stage == "on trial":
            gateway.updates.cancel(NAME)
        return [message]

    gateway = Gateway({60: lambda gateway: gateway.update(new)}, cancel_on_trial)
    life = run(old, gateway, 700)
    assert (life.update.stage, life.version) == ("cancelled", old.name)


def test_the_hmac_is_the_standard_one():
    for key, message in ((b"", b""), (bytes(range(32)), b"x" * 1000), (b"k" * 64, b"tag")):
        assert messages.hmac(key, message) == hmac.digest(key, message, "sha256")
