"""Runs inside the namespace: a live job that loses one of two workers, then a historical one.

The folder has `journal/<site>` with all files. Results go to `live` and `historical`.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from importlib.util import find_spec
from pathlib import Path

FOLDER, QUERIES = Path(sys.argv[1]), sys.argv[2:]
HOME = Path(find_spec("pyflink").origin).parent
# Five JVMs and their Pythons can be slow to start.
PATIENCE_SECONDS = 400
WORKERS = {}
SETTINGS = f"""
io.tmp.dirs: {FOLDER / "tmp"}
env.java.opts.jobmanager: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
env.java.opts.taskmanager: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
env.java.opts.client: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
taskmanager.load-balance.mode: SLOTS
heartbeat.interval: 1s
metrics.fetcher.update-interval: 500ms
web.refresh-interval: 200
"""


def start(name, *command):
    environment = os.environ | {
        "FLINK_CONF_DIR": str(FOLDER / "conf"),
        "FLINK_LOG_DIR": str(FOLDER / "log"),
    }
    with (FOLDER / f"{name}.out").open("w") as log:
        return subprocess.Popen(
            ["bash", HOME / "bin" / command[0], *map(str, command[1:])],
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def start_worker(name):
    WORKERS[name] = start(
        name, "taskmanager.sh", "start-foreground", f"-Dtaskmanager.resource-id={name}"
    )


def supervise():
    """As a real cluster does. A fault in Beam can end a worker whose task is being cancelled."""
    for name in [name for name, worker in WORKERS.items() if worker.poll() is not None]:
        del WORKERS[name]
        start_worker(f"{name}-again")


def submit(name, root, parallelism, *options):
    job = [*sorted(root.iterdir()), "--out", FOLDER / name, "--checkpoints", FOLDER / "checkpoints"]
    job += ["--shards", "4", "--checkpoint-every", "1s", *options]
    job += [word for query in QUERIES for word in ("--query", query)]
    flink = ["flink", "run", "--parallelism", parallelism, "--pyExecutable", sys.executable]
    return start(name, *flink, "--pyModule", "bide_tools", "flink", *job)


def ask(path, method="GET"):
    request = urllib.request.Request(f"http://127.0.0.1:8081/{path}", method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=10) as response:
            return json.load(response)
    except OSError:
        return {}


def wait_for(what, condition, client=None):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        assert not (client and client.poll()), f"the client failed before {what}"
        supervise()
        time.sleep(0.2)
    return outcome


def lines(name):
    return sum(len(each.read_bytes().splitlines()) for each in (FOLDER / name).glob("*/part-*"))


def deliver(pick):
    for site in (FOLDER / "journal").iterdir():
        arriving = FOLDER / "arriving" / site.name
        arriving.mkdir(parents=True, exist_ok=True)
        for path in pick(sorted(site.iterdir())):
            os.link(path, arriving / path.name)


def isolate():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not a network of its own"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("localhost")


def main():
    isolate()
    for name in ("tmp", "log"):
        (FOLDER / name).mkdir()
    settings = shutil.copytree(HOME / "conf", FOLDER / "conf") / "config.yaml"
    settings.write_text(settings.read_text().replace("TaskSlots: 1", "TaskSlots: 2") + SETTINGS)
    start("manager", "flink-console.sh", "standalonesession", "--configDir", FOLDER / "conf")
    for name in ("first", "second"):
        start_worker(name)
    wait_for("two workers", lambda: ask("overview").get("taskmanagers") == 2)

    deliver(lambda files: files[:4])
    client = submit("live", FOLDER / "arriving", 2, "--follow")
    job = "jobs/" + wait_for("the job", lambda: ask("jobs").get("jobs"), client)[0]["id"]
    # These come before their turn, and must wait in the state that is about to be lost.
    deliver(lambda files: files[7:9])
    before_kill = wait_for("results", lambda: lines("live"), client)
    vertex = ask(job)["vertices"][-1]["id"]
    busy = sorted(each["taskmanager-id"] for each in ask(f"{job}/vertices/{vertex}")["subtasks"])
    deliver(lambda files: files[4:6])
    time.sleep(1)
    os.killpg(WORKERS.pop("first").pid, signal.SIGKILL)
    deliver(lambda files: files[6:7] + files[9:])

    def checkpoints():
        return ask(f"{job}/checkpoints").get("counts", {})

    restored = wait_for("recovery", lambda: checkpoints().get("restored"), client)
    expected = int((FOLDER / "expected").read_text())
    wait_for("all results", lambda: lines("live") >= expected, client)
    # Anything doubled would be committed by now.
    completed = checkpoints()["completed"]
    wait_for("checkpoints", lambda: checkpoints()["completed"] >= completed + 2, client)
    ask(job, "PATCH")
    client.wait()

    client = submit("historical", FOLDER / "journal", 1)
    wait_for("the end of the historical job", lambda: client.poll() == 0, client)
    print(json.dumps({"busy": busy, "restored": restored, "before_kill": before_kill}))


main()
