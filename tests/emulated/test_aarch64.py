"""The wheel, on the Python of a 64-bit Raspberry Pi OS, under qemu."""

import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from bide.service.programs import cache_folder
from bide_tools.emulator.debian import Archive, run_step
from support.processes import bide, eventually, free_port

pytestmark = [pytest.mark.emulated, pytest.mark.timeout(1200)]

PROJECT = Path(__file__).parents[2]
# Debian replaces these with each security update, so only their release is pinned.
RELEASE, PYTHON = "bookworm", "3.11"
PACKAGES = (
    f"python{PYTHON}-minimal libpython{PYTHON}-minimal libpython{PYTHON}-stdlib libbz2-1.0 libc6 "
    "libexpat1 libffi8 libgcc-s1 liblzma5 libsqlite3-0 libssl3 libstdc++6 libuuid1 "
    "zlib1g"
)
QUERY = "SELECT AVG(x), STDDEV(x) FROM * [ENOUGH 4 READINGS EACH] GROUP BY source"


def install(wheel, folder, *options):
    platforms = [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in range(17, 37)]
    platforms.append("--platform=manylinux2014_aarch64")
    target = "--target", folder, f"--python-version={PYTHON}", "--only-binary=:all:"
    run_step(sys.executable, "-m", "pip", "install", *target, *platforms, *options, wheel)


@pytest.fixture(scope="module")
def on_a_pi(tmp_path_factory):
    """Call it with the arguments of `bide`, for those of subprocess.Popen."""
    folder, pins = tmp_path_factory.mktemp("wheel"), PROJECT / "constraints.txt"
    run_step(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=PROJECT)
    (wheel,) = folder.glob("*.whl")
    inputs = PACKAGES.encode() + pins.read_bytes() + (PROJECT / "pyproject.toml").read_bytes()
    cache = cache_folder() / f"aarch64-{sha256(inputs).hexdigest()[:12]}"
    root, dependencies = cache / "root", cache / "dependencies"
    if not (done := cache / "complete").exists():
        shutil.rmtree(cache, ignore_errors=True)
        root.mkdir(parents=True)
        Archive(folder / "apt", RELEASE, "arm64").unpack(PACKAGES.split(), root)
        # Compiling under qemu would take minutes. pip compiles the packages.
        run_step(sys.executable, "-m", "compileall", "-q", root / f"usr/lib/python{PYTHON}")
        install(wheel, dependencies, "--constraint", pins)
        done.touch()
    install(wheel, folder / "bide", "--no-deps")
    python = ["qemu-aarch64", "-L", root, root / f"usr/bin/python{PYTHON}"]
    paths = {"PYTHONPATH": f"{folder / 'bide'}:{dependencies}", "PYTHONHOME": str(root / "usr")}
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **paths}
    machine = run_step(*python, "-c", "import platform; print(platform.machine())", env=env)
    assert machine == "aarch64\n"
    return lambda *arguments: {"args": [*python, "-m", "bide_tools", *arguments], "env": env}


def test_the_gateway_answers_and_a_replay_gives_the_same_bytes(on_a_pi, broker, client, tmp_path):
    config = tmp_path / "bide.toml"
    config.write_text(
        f"broker.url = 'mqtt://{broker.address}'\nweb.listen = '127.0.0.1:{free_port()}'\n"
        f"sources = [{{ topic = 'sensors/+', every = '1s' }}]\nqueries.q = '{QUERY}'\n"
    )

    def results():
        assert running.poll() is None
        client.publish("sensors/a", {"x": 7})
        return [each for each in client.results("q") if each["used"] >= 4]

    with subprocess.Popen(**on_a_pi("run", config), cwd=tmp_path) as running:
        try:
            assert eventually(results, seconds=240)[0]["value"] == 7
        finally:
            running.terminate()
    assert running.returncode == 0

    rows = [f"2025-01-01T00:{minute:02}:00Z,{minute * 37 % 11 / 3}\n" for minute in range(60)]
    (tmp_path / "x.csv").write_text("time,x\n" + "".join(rows))
    replay = "replay", tmp_path / "x.csv", "-q", QUERY, "--format", "jsonl"
    here = bide(*replay).stdout
    assert subprocess.check_output(**on_a_pi(*replay), cwd=tmp_path, text=True) == here != ""
