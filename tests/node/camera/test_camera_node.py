"""A camera board's loop on real MicroPython and a real broker, with a stand-in watchdog."""

from support.cameras import jpeg, texture
from support.firmware import run

# Waits are counted and not made, so that neither the minutes nor the load on the CPU matter.
PROGRAM = """
import select, sys
from bide_node.port import clock, mqtt
now_ms = fed_ms = hungriest_ms = joins = 0

def wait(length_ms):
    global now_ms, hungriest_ms
    now_ms += length_ms
    hungriest_ms = max(hungriest_ms, now_ms - fed_ms)
    if now_ms > 600_000:
        print(machine.timeout, hungriest_ms, joins)
        sys.exit()

def poll(self, at_ms, timeout_ms):
    payloads = real_poll(self, 0, 0 if self.can_publish() else 10_000)
    if self.can_publish():
        wait(timeout_ms)
    return payloads

class machine:
    class WDT:
        def __init__(self, *, timeout):
            machine.timeout = timeout

        def feed(self):
            global fed_ms
            fed_ms = now_ms

class wifi:
    class Wifi:
        def __init__(self, settings):
            pass

        def join(self, at_ms):
            global joins
            if now_ms < 20_000:
                raise OSError("no network")
            if 300_000 < now_ms < 301_500:
                joins += 1
                return None
            return broker

broker = mqtt.Broker("127.0.0.1", int(sys.argv[1]))
clock.ticks_ms, clock.sleep_ms = lambda: now_ms, wait
real_poll, mqtt.Connection.poll = mqtt.Connection.poll, poll
sys.modules["machine"] = machine
sys.modules["bide_node.port.wifi"] = wifi
from bide_node.port import board
camera = {"files": sys.argv[2], "every_ms": 3_600_000}
board.main({"name": "door", "watchdog_ms": 8000, "camera": camera})
"""


def test_the_watchdog_is_fed_with_and_without_a_broker(micropython, broker, tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg(texture()))
    arguments = "-X", "heapsize=4M", "-c", PROGRAM, str(broker.address.port), tmp_path
    with_broker = run(micropython, *arguments)
    broker.stop()
    for printed in (with_broker, run(micropython, *arguments)):
        timeout_ms, hungriest_ms, joins = map(int, printed.splitlines()[-1].split())
        assert hungriest_ms < timeout_ms == 8000
        assert joins
