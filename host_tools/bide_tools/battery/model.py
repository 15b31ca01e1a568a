"""From what a node does to the charge that it takes, by its board's profile."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from bide.core.times import HOUR_MS, SECOND_MS
from bide_tools.emulator import instructions
from bide_tools.emulator.wakes import AFTER_DEEP_SLEEP, Kind
from bide_tools.flash.profiles import Profile, Sleep

USUAL_MAH = 2000
# What the firmware takes a DHCP lease to last, unless the node's file says otherwise.
USUAL_LEASE_MS = 12 * HOUR_MS
_HOURS_A_MONTH = 730
_FEW_DAYS = 10


@dataclass
class Activity:
    """Counts of all that a node did in some time."""

    # The time between wake-ups, by how it was spent.
    seconds: dict[Sleep, float] = field(default_factory=lambda: {"none": 0, "light": 0, "deep": 0})
    wakes: Counter[Kind] = field(default_factory=Counter)
    readings: int = 0
    joins: int = 0
    messages: int = 0
    # The waits for one. Frames that are sent together share a wait.
    acknowledgements: int = 0

    @property
    def total_seconds(self) -> float:
        return sum(self.seconds.values())

    @property
    def boots(self) -> int:
        return sum(self.wakes[kind] for kind in AFTER_DEEP_SLEEP)

    @property
    def sleep(self) -> Sleep:
        """How it spent most of its time."""
        return max(self.seconds, key=self.seconds.__getitem__)


def steady(sleep: Sleep, seconds: float, readings: int, messages: int, is_plain: bool) -> Activity:
    """The activity of a node that sends each message at once, with the reading that ends it.

    A plain node has no agent to load, and waits for no acknowledgement.
    """
    reading: Kind = "quick" if sleep == "deep" else "light"
    sending: Kind = reading if is_plain else "send" if sleep == "deep" else "light_send"
    wakes = Counter({reading: readings - messages}) + Counter({sending: messages})
    joins = 0 if sleep == "none" else messages
    return Activity({sleep: seconds}, wakes, readings, joins, messages, 0 if is_plain else messages)


class Parts(Struct, frozen=True):
    """Where the charge goes, as mean currents in mA."""

    sleep: float
    # Boots, and the processor's work.
    wake: float
    sensors: float
    radio: float
    board: float
    self_discharge: float

    @property
    def total(self) -> float:
        return float(sum(astuple(self)))


@dataclass(frozen=True)
class Hardware:
    """A board with its battery, its sensors and its way to the gateway."""

    board: Profile
    capacity_mah: float = USUAL_MAH
    frozen: bool = False
    route: Literal["wifi", "tls", "serial"] = "wifi"
    lease_ms: int = USUAL_LEASE_MS
    # How long a reading waits for the sensors, and the sum of each one's time at work.
    wait_ms: int = 0
    sensors_ms: int = 0

    def as_reported(self) -> "Hardware":
        """The same, with the higher currents that users report."""
        power = self.board.power.as_reported()
        return replace(self, board=msgspec.structs.replace(self.board, power=power))

    def days(self, activity: Activity) -> float:
        usable_mah = self.capacity_mah * self.board.power.usable_share.value
        # A user's profile may have zeros, and JSON has no infinity.
        return usable_mah / max(self.parts(activity).total, 1e-6) / 24

    def best_days(self, seconds: float, readings: int, messages: int, is_plain: bool) -> float:
        """The life of a `steady` node, with whichever kind of sleep suits it best."""
        sleeps: set[Sleep] = {"none", "light", self.board.limits.deepest_sleep}
        return max(
            self.days(steady(sleep, seconds, readings, messages, is_plain)) for sleep in sleeps
        )

    def parts(self, activity: Activity) -> Parts:
        power, seconds = self.board.power, activity.total_seconds
        sleep_mc = activity.seconds.get("deep", 0) * power.sleep_ma.value
        sleep_mc += activity.seconds.get("light", 0) * power.light_sleep_ma.value
        if self.route == "serial":
            sleep_mc += activity.seconds.get("none", 0) * power.active_ma.value
        wake_mc = sum(count * self.wake_mc(kind) for kind, count in activity.wakes.items())
        # A frame that has no join of its own has waited in flash.
        held = activity.messages - activity.joins if activity.joins else 0
        wake_mc += held * power.flash_write_ms.value / SECOND_MS * power.active_ma.value
        sensors_mc = activity.readings * self.sensors_ms / SECOND_MS * power.sensor_ma.value
        # After a boot too, the board waits for its sensors in light sleep.
        waits = min(activity.readings, activity.boots)
        sensors_mc += waits * self.wait_ms / SECOND_MS * power.light_sleep_ma.value
        return Parts(
            sleep_mc / seconds,
            wake_mc / seconds,
            sensors_mc / seconds,
            self._radio_mc(activity) / seconds,
            power.board_ma.value,
            self.capacity_mah * power.self_discharge_a_month.value / _HOURS_A_MONTH,
        )

    def wake_mc(self, kind: Kind) -> float:
        """The charge of one wake-up, with its boot, but without sensors and radio."""
        power = self.board.power
        boot_mc = power.boot_mc.value if kind in AFTER_DEEP_SLEEP else 0
        if power.sample_mc and kind in ("full", "send"):
            return boot_mc + power.sample_mc.value
        count = instructions.load()["frozen" if self.frozen else "flashed"][kind]
        return boot_mc + count / power.instructions_per_ms.value / SECOND_MS * power.active_ma.value

    def deep_from_ms(self, kind: Kind) -> int | None:
        """How long a deep sleep must be to pay for the wake-up that ends it. None is never."""
        power = self.board.power
        saved_ma = power.light_sleep_ma.value - power.sleep_ma.value
        if self.board.limits.deepest_sleep != "deep" or saved_ma <= 0:
            return None
        return round((self.wake_mc(kind) - self.wake_mc("light")) / saved_ma) * SECOND_MS

    def _radio_mc(self, activity: Activity) -> float:
        if self.route == "serial":
            return 0
        power = self.board.power
        # A node asks DHCP again at half of the lease.
        renewals = min(activity.joins, activity.total_seconds * SECOND_MS / (self.lease_ms / 2))
        # One that stays connected has its radio on anyway.
        awaited = activity.acknowledgements if activity.joins else 0
        return (
            activity.seconds.get("none", 0) * power.connected_ma.value
            + renewals * power.join_mc.value
            + (activity.joins - renewals) * power.quick_join_mc.value
            + (activity.joins * power.tls_mc.value if self.route == "tls" else 0)
            + activity.messages * power.message_mc.value
            + awaited * power.acknowledgement_mc.value
        )


def sleep_settings(board: Profile, sleep: str, every_ms: int, frozen: bool) -> dict[str, Any]:
    """The firmware's settings for the `sleep` of a node's file.

    Where a period is too short to pay for a boot, "auto" still sleeps deeply through the longer
    rests that the controller allows. Those mostly end with the agent's being loaded.
    """
    if sleep != "auto":
        return {"sleep": sleep}
    hardware = Hardware(board, frozen=frozen)
    if (quick_from_ms := hardware.deep_from_ms("quick")) is None:
        return {"sleep": "light"}
    if every_ms >= quick_from_ms:
        return {"sleep": "deep"}
    return {"sleep": "deep", "deep_from_ms": hardware.deep_from_ms("full")}


def describe_days(days: float) -> str:
    return f"{days:.1f} days" if days < _FEW_DAYS else f"{days:,.0f} days"


def describe_low(board: Profile, days_low: float) -> str:
    """This is empty for a profile that has no reported currents."""
    if board.power.reported.keys() <= {"self_discharge_a_month"}:
        return ""
    return f"{describe_days(days_low)} with the currents that users report"


def describe_life(hardware: Hardware, activity: Activity) -> str:
    days = hardware.days(activity)
    low = describe_low(hardware.board, hardware.as_reported().days(activity))
    basis = f"modelled; {low}" if low else "modelled"
    return f"about {describe_days(days)} on {hardware.capacity_mah:,g} mAh ({basis})"
