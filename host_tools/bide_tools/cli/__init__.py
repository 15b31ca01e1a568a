"""The `bide` command. Each subcommand has a file, and imports its machinery only when it runs."""

import gc
import io
import logging
import os
import sys

import typer

from bide.errors import BideError
from bide_tools.cli.alarms import alarms
from bide_tools.cli.backup import backup
from bide_tools.cli.battery import battery
from bide_tools.cli.bench import bench
from bide_tools.cli.camera import camera
from bide_tools.cli.compare import compare
from bide_tools.cli.control import control
from bide_tools.cli.demo import demo
from bide_tools.cli.doctor import doctor
from bide_tools.cli.export import export
from bide_tools.cli.faces import faces
from bide_tools.cli.flash import flash
from bide_tools.cli.flink import flink
from bide_tools.cli.history import history, report
from bide_tools.cli.init import init
from bide_tools.cli.node import node
from bide_tools.cli.query import query
from bide_tools.cli.replay import replay
from bide_tools.cli.reproduce import reproduce
from bide_tools.cli.run import run
from bide_tools.cli.simulate import simulate
from bide_tools.cli.site import site
from bide_tools.cli.source import source
from bide_tools.cli.status import status

# At Python's default of 700, each batch of rows or messages sets off garbage collections.
# Far more would cost memory, since paho leaves a reference cycle behind for each message.
_NEW_OBJECTS_A_COLLECTION = 10_000

app = typer.Typer(
    help="Say how good an answer must be. The sensors spend only what that takes.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # With Rich, the help takes three times as long to appear.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, init, run, replay, compare, export, backup, status, doctor, flash, bench):
    app.command()(command)
app.command()(battery)
app.command()(history)
app.command()(report)
app.command()(flink)
app.add_typer(query, name="query")
app.add_typer(source, name="source")
app.add_typer(alarms, name="alarms")
app.add_typer(control, name="control")
app.add_typer(node, name="node")
app.add_typer(camera, name="camera")
app.add_typer(faces, name="faces")
app.add_typer(site, name="site")
app.add_typer(simulate, name="simulate")
app.add_typer(reproduce, name="reproduce")


def main() -> None:
    gc.set_threshold(_NEW_OBJECTS_A_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and CSV are UTF-8 whatever the locale says.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="bide: %(message)s")
    logging.getLogger("bide").setLevel(logging.INFO)
    try:
        app(prog_name="bide")
    except BideError as error:
        print(f"bide: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python would report that again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"bide: {error}", file=sys.stderr)
        sys.exit(1)
