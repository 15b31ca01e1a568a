"""Journal files, split by key, through each key's engine, into files of results."""

# Flink's pins clash with those of the environment that checks types.
# mypy: disable-error-code="import-not-found"

from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec
from py4j.protocol import Py4JJavaError
from pyflink.common import Configuration, Duration, Encoder, Types, WatermarkStrategy
from pyflink.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from pyflink.datastream.connectors.file_system import (
    FileSink,
    FileSource,
    OutputFileConfig,
    RollingPolicy,
    StreamFormat,
)
from pyflink.datastream.state import MapStateDescriptor, ValueStateDescriptor

from bide.errors import BideError
from bide.plugins import load_plugins
from bide.service.journal_files import JournalFile, decode_file
from bide_tools.flink.keying import split
from bide_tools.flink.shard import Shard

_BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
_LOOK_EVERY_MS = 1000

_decode_part = msgspec.msgpack.Decoder(JournalFile).decode


class _Stored(MutableMapping[str, bytes]):
    def __init__(self, state: Any) -> None:
        self._state = state

    def __getitem__(self, key: str) -> bytes:
        return bytes(self._state.get(key))

    def __setitem__(self, key: str, value: bytes) -> None:
        self._state.put(key, value)

    def __delitem__(self, key: str) -> None:
        self._state.remove(key)

    def __iter__(self) -> Iterator[str]:
        yield from self._state.keys()

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Engines(KeyedProcessFunction):  # type: ignore[misc]
    """Flink reads files in any order, so a part waits in state for those before it."""

    def __init__(
        self, queries: dict[str, str], keep_ms: int, plugins: Sequence[str], plugin_folder: Path
    ) -> None:
        self._queries = queries
        self._plugins = plugins
        self._plugin_folder = plugin_folder
        self._keep_ms = keep_ms

    def open(self, runtime: Any) -> None:
        load_plugins(self._plugins, self._plugin_folder)
        self._taken = runtime.get_state(ValueStateDescriptor("taken", Types.LONG()))
        self._shard = runtime.get_state(ValueStateDescriptor("shard", _BYTES))
        self._early = runtime.get_map_state(MapStateDescriptor("early", Types.LONG(), _BYTES))
        self._history = runtime.get_map_state(MapStateDescriptor("history", Types.STRING(), _BYTES))

    def process_element(self, element: tuple[str, int, bytes], context: Any) -> Iterator[str]:
        _, number, part = element
        taken = self._taken.value() or 0
        if number > taken + 1:
            self._early.put(number, part)
        if number != taken + 1:
            return
        pickled = self._shard.value()
        shard = cloudpickle.loads(pickled) if pickled else Shard(self._queries, self._keep_ms)
        if shard.queries != self._queries:
            raise ValueError("this checkpoint was made with other queries; start a new job")
        while part is not None:
            for result in shard.take(_decode_part(part), _Stored(self._history)):
                yield msgspec.json.encode(result).decode()
            taken += 1
            if (part := self._early.get(taken + 1)) is not None:
                self._early.remove(taken + 1)
        self._taken.update(taken)
        self._shard.update(cloudpickle.dumps(shard))


def _parts(line: str, shards: int) -> Iterator[tuple[str, int, bytes]]:
    for key, part in split(decode_file(line), shards):
        yield key, part.number, msgspec.msgpack.encode(part)


def run_job(
    folders: Sequence[Path],
    queries: dict[str, str],
    *,
    plugins: Sequence[str],
    plugin_folder: Path,
    out: Path,
    checkpoints: Path,
    checkpoint_every_ms: int,
    shards: int,
    keep_ms: int,
    follow: bool,
) -> None:
    settings = Configuration()
    settings.set_string("execution.checkpointing.dir", checkpoints.absolute().as_uri())
    settings.set_string("execution.checkpointing.incremental", "true")
    settings.set_string(
        "execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"
    )
    settings.set_string("state.backend.type", "rocksdb")
    # An element is a whole file, so the default of 1,000 to a bundle would hold up checkpoints.
    settings.set_string("python.fn-execution.bundle.size", "16")
    environment = StreamExecutionEnvironment.get_execution_environment(settings)
    environment.enable_checkpointing(checkpoint_every_ms)
    source = FileSource.for_record_stream_format(
        StreamFormat.text_line_format(), *(str(folder.absolute()) for folder in folders)
    )
    if follow:
        source = source.monitor_continuously(Duration.of_millis(_LOOK_EVERY_MS))
    sink = (
        FileSink.for_row_format(str(out.absolute()), Encoder.simple_string_encoder())
        .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
        .with_output_file_config(OutputFileConfig.builder().with_part_suffix(".jsonl").build())
    )
    part_type = Types.TUPLE([Types.STRING(), Types.LONG(), _BYTES])
    (
        environment.from_source(source.build(), WatermarkStrategy.no_watermarks(), "journal")
        .uid("journal")
        .flat_map(lambda line: _parts(line, shards), part_type)
        .key_by(lambda part: part[0], Types.STRING())
        .process(_Engines(queries, keep_ms, plugins, plugin_folder.absolute()), Types.STRING())
        .name("engines")
        .uid("engines")
        .sink_to(sink.build())
        .uid("results")
    )
    try:
        environment.execute("bide")
    except Py4JJavaError as error:
        cause = error.java_exception
        while deeper := cause.getCause():
            cause = deeper
        raise BideError(f"the job has ended: {cause.toString()}") from None
