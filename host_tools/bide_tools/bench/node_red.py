"""Node-RED as a baseline: fetched once from npm, and run with no editor and no open port."""

import json
import logging
import shutil
import subprocess
from pathlib import Path

from bide.config.addresses import Address
from bide.service.programs import ProgramUnavailableError, cache_folder
from bide_tools.bench.processes import Child

log = logging.getLogger(__name__)

VERSION = "4.1.18"
READINGS_TOPIC, AVERAGES_TOPIC = "red/readings/", "red/averages/"

_FETCH_SECONDS = 600
_SETTINGS = {
    "uiHost": "127.0.0.1",
    "httpAdminRoot": False,
    "httpNodeRoot": False,
    "credentialSecret": False,
    "telemetry": {"enabled": False, "updateNotification": False},
    "externalModules": {"autoInstall": False},
}
# A window ends when every field has h values, as under ENOUGH h READINGS EACH.
_AVERAGE = """
const windows = context.get("windows");
const open = windows[msg.topic] ??= {};
let enough = true;
for (const field in msg.payload) {
    const tally = open[field] ??= {count: 0, total: 0}, value = msg.payload[field];
    if (value !== null) { tally.count++; tally.total += value; }
    enough &&= tally.count >= %d;
}
if (!enough) return null;
delete windows[msg.topic];
const payload = {};
for (const field in open) payload[field] = open[field].total / open[field].count;
return {topic: msg.topic.replace("readings", "averages"), payload};
"""


def find_node_red() -> list[str | Path]:
    node, npm = shutil.which("node"), shutil.which("npm")
    if not node or not npm:
        raise ProgramUnavailableError("Node-RED is the baseline here; install Node.js and npm")
    prefix = cache_folder() / f"node-red-{VERSION}"
    if not (done := prefix / "complete").exists():
        log.warning("fetching Node-RED %s from npm into %s", VERSION, prefix)
        prefix.mkdir(parents=True, exist_ok=True)
        install = [npm, "install", "--prefix", str(prefix), f"node-red@{VERSION}"]
        quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        try:
            subprocess.run(
                install + quietly, capture_output=True, check=True, timeout=_FETCH_SECONDS
            )
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it took too long").decode(errors="replace")
            reason = said.strip().partition("\n")[0]
            raise ProgramUnavailableError(f"npm could not fetch Node-RED: {reason}") from None
        done.touch()
    return [node, prefix / "node_modules/node-red/red.js"]


def start_averaging(program: list[str | Path], folder: Path, broker: Address, h: int) -> Child:
    """Start Node-RED in its cheapest form for this work: QoS 0 both ways, and no storage."""
    flow = [
        {"id": "tab", "type": "tab"},
        {"id": "broker", "type": "mqtt-broker", "broker": broker.host, "port": broker.port},
        {"id": "in", "type": "mqtt in", "topic": READINGS_TOPIC + "+", "qos": "0", "inputs": 0}
        | {"z": "tab", "broker": "broker", "datatype": "json", "wires": [["average"]]},
        {"id": "average", "type": "function", "func": _AVERAGE % h, "outputs": 1}
        | {"z": "tab", "initialize": 'context.set("windows", {});', "wires": [["out"]]},
        {"id": "out", "type": "mqtt out", "qos": "0", "z": "tab", "broker": "broker"},
    ]
    home = folder / "node-red"
    home.mkdir()
    (home / "flows.json").write_text(json.dumps(flow))
    (home / "settings.js").write_text(f"module.exports = {json.dumps(_SETTINGS)};")
    command = [*program, "--userDir", home, "--settings", home / "settings.js", "flows.json"]
    return Child("Node-RED", command, home / "log")
