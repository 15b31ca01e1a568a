"""Runs on MicroPython: how a node joins Wi-Fi, and how it sets its clock for TLS.

The radio's log shows a join as the network, the access point's number, and the kind of address.
"""

import sys

import bench
import network
import rig
from bench import board

HOUR_MS = 3_600_000
HOME = {"ssid": "home", "password": "correct horse"}
SHED = {"ssid": "shed", "password": "battery staple"}


class Mqtt:
    """Stands for port/mqtt.py. The broker answers a node whose address suits its network."""

    is_up = True

    class Broker:
        def __init__(self, host):
            pass

        def connect(self, name, now_ms):
            wlan = network.WLAN(network.STA_IF)
            self.ready = Mqtt.is_up and wlan.ifconfig() == wlan._access_point().lease
            return self


class Node:
    def __init__(self, sleep="deep", **wifi):
        self._settings = {"sleep": sleep, "wifi": HOME | wifi, "broker": {"host": "hub"}}
        self.wifi = self._boot()

    def _boot(self):
        bench.reboot()
        import bide_node.port

        bide_node.port.mqtt = sys.modules["bide_node.port.mqtt"] = Mqtt
        from bide_node.port.wifi import Wifi

        return Wifi(self._settings)

    def reach(self, budget_ms=10_000):
        """Try as a link does. Give the radio's log, with whether the broker answered."""
        board.radio_log.clear()
        until_ms = board.now_ms + budget_ms
        while board.now_ms < until_ms:
            try:
                connection = self.wifi.connect("n", board.now_ms)
            except OSError as error:
                board.radio_log.append(str(error))
                connection = None
            if connection and connection.ready:
                return board.radio_log + ["answered"]
            board.now_ms += 10_000 if connection else 20
        return board.radio_log + ["silence"]

    def wake(self, budget_ms=10_000, then_ms=300_000):
        log = self.reach(budget_ms)
        self.wifi.off()
        if self._settings["sleep"] == "deep":
            memory, self.wifi = self.wifi.memory, self._boot()
            self.wifi.memory[:] = memory
        board.now_ms += then_ms
        return log


def access_point(number, login=HOME, **changes):
    return rig.AccessPoint(login["ssid"], login["password"], number, **changes)


def check_the_strongest_access_point_and_the_address_are_remembered():
    board.access_points = [access_point(1, rssi=-80), access_point(2, rssi=-50)]
    for sleep in ("deep", "light"):
        node = Node(sleep)
        assert node.wake() == ["scan", "home 2 dhcp", "answered"]
        assert node.wake() == node.wake() == ["home 2 fixed", "answered"]


def check_an_address_is_renewed_at_half_of_its_lease():
    for sleep in ("deep", "light"):
        for lease, hours in (({}, 6), ({"lease_ms": 4 * HOUR_MS}, 2)):
            node = Node(sleep, **lease)
            logs = [node.wake(then_ms=HOUR_MS) for _ in range(13)]
            renewals = [at for at, log in enumerate(logs) if "home 1 dhcp" in log]
            assert renewals == list(range(0, 13, hours)), renewals
            assert not any("scan" in log for log in logs[1:])


def check_a_new_access_point_is_found_within_the_same_wake():
    for sleep in ("deep", "light"):
        board.access_points = [access_point(1)]
        node = Node(sleep)
        node.wake()
        board.access_points = [access_point(9)]
        assert node.wake() == ["home 1 fixed", "scan", "home 9 dhcp", "answered"]
        assert node.wake() == ["home 9 fixed", "answered"]


def check_an_address_that_no_longer_works_is_given_up():
    for sleep, subnet in (("deep", 5), ("light", 6)):
        node = Node(sleep)
        node.wake()
        board.access_points = [access_point(1, subnet=subnet)]
        assert node.wake() == ["home 1 fixed", "silence"]
        assert node.wake() == ["scan", "home 1 dhcp", "answered"]
    board.access_points = [access_point(1)]
    assert node.wake(30_000) == ["home 1 fixed", "scan", "home 1 dhcp", "answered"]


def check_the_second_network_stands_in_for_one_that_is_gone():
    board.access_points = [access_point(1, rssi=-80), access_point(2, SHED, subnet=2)]
    node = Node(fallback=SHED)
    assert node.wake() == ["scan", "home 1 dhcp", "answered"]
    home = board.access_points.pop(0)
    assert node.wake() == ["home 1 fixed", "scan", "shed 2 dhcp", "answered"]
    assert node.wake() == ["shed 2 fixed", "answered"]
    board.access_points = [home]
    assert node.wake() == ["shed 2 fixed", "scan", "home 1 dhcp", "answered"]


def check_the_second_network_stands_in_for_one_that_refuses_the_node():
    board.access_points = [access_point(1), access_point(2, SHED)]
    node = Node(password="out of date", fallback=SHED)
    assert node.wake() == ["scan", "home 1 dhcp", "silence"]
    assert node.wake() == ["scan", "shed 2 dhcp", "answered"]


def check_a_strong_access_point_that_refuses_the_node_is_passed_over():
    refusing = rig.AccessPoint("home", "another password", 2, rssi=-30)
    board.access_points = [access_point(1), refusing]
    node = Node()
    assert node.wake() == ["scan", "home 2 dhcp", "silence"]
    assert node.wake() == ["home any dhcp", "answered"]
    assert node.wake() == ["home any fixed", "answered"]


def check_both_networks_are_tried_while_the_broker_is_down():
    board.access_points = [access_point(1), access_point(2, SHED)]
    node = Node(fallback=SHED)
    Mqtt.is_up = False
    assert [node.wake()[1][:4] for _ in range(4)] == ["home", "shed"] * 2
    Mqtt.is_up = True
    assert node.wake()[-1] == "answered"


def check_a_hidden_network_is_joined():
    board.access_points = [access_point(1, is_hidden=True), access_point(2, SHED)]
    for node in (Node(), Node(hidden=True, fallback=SHED)):
        assert node.wake() == ["scan", "home any dhcp", "answered"]
        assert node.wake() == ["home any fixed", "answered"]


def check_a_node_that_stays_awake_leaves_it_all_to_the_driver():
    board.access_points = [access_point(1), access_point(2, SHED)]
    node = Node("none", fallback=SHED)
    assert node.reach() == ["home any dhcp", "answered"]
    del board.access_points[0]
    assert node.reach(60_000) == [
        "home any dhcp",
        "cannot join home (status 201); check ssid and password",
        "shed any dhcp",
        "answered",
    ]


def check_a_connection_that_boot_py_made_is_used():
    node = Node("none")
    wlan = network.WLAN(network.STA_IF)
    wlan.active(True)
    wlan.connect("home", "correct horse")
    board.now_ms += 1000
    assert node.reach() == ["answered"]


def check_a_pico_is_told_the_channel_and_has_its_radio_shut_down():
    """extmod/network_cyw43.c has `deinit`, and its `connect` takes a channel."""
    connect = network.WLAN.connect

    def connect_on_channel(self, ssid, key, *, bssid, channel):
        connect(self, ssid, key, bssid=bssid)
        board.radio_log.append(channel)

    network.WLAN.connect = connect_on_channel
    network.WLAN.deinit = lambda _: board.peripherals.pop("station")
    node = Node("light")
    assert node.wake() == ["scan", "home 1 dhcp", 6, "answered"]
    assert "station" not in board.peripherals
    assert node.wake() == ["home 1 fixed", 6, "answered"]


def with_tls():
    class Tls:
        PROTOCOL_TLS_CLIENT = CERT_REQUIRED = 0

        class SSLContext:
            def __init__(self, protocol):
                self.load_verify_locations = len

    sys.modules["tls"] = Tls
    node = Node("light")
    trust = {"ca_file": "bench.py", "server_name": "hub", "ntp_host": "ntp.test"}
    node._settings["tls"] = trust | {"not_before_s": 1_800_000_000}
    return node


def check_a_clock_that_stops_in_light_sleep_is_set_again():
    node = with_tls()
    board.rtc_ms = 1_900_000_000_000
    for hour in range(13):
        assert node.wake(then_ms=HOUR_MS)[-1] == "answered"
        assert board.dates == ["ntp.test"] * (hour // 6 + 1)
    # A renewed certificate is refused, since by the stopped clock it is not valid yet.
    Mqtt.is_up = False
    node.wake()
    Mqtt.is_up = True
    node.wake()
    assert len(board.dates) == 4


def check_only_a_clock_that_was_never_set_needs_its_time_server():
    node = with_tls()
    board.has_time_server = False
    assert node.wake(200)[-1] == "silence"
    board.rtc_ms = 1_900_000_000_000
    assert node.wake()[-1] == "answered"


bench.run(globals())
