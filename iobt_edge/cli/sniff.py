"""Show what would be taken from a site's messages, what would not, and a config to start from."""

import argparse
import asyncio
import math
import os
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import orjson
from pydantic import ValidationError

from iobt_edge.cli.config import BROKER_FLAGS, CONFIG_VARIABLE, add_settings, load_settings
from iobt_edge.cli.recordings import is_same_file
from iobt_edge.daemon.ingest.devices import DeviceTracker, sources_of
from iobt_edge.daemon.ingest.source_table import NO_SOURCE
from iobt_edge.daemon.topics import Topics
from iobt_edge.formats.devices import decoder_for
from iobt_edge.formats.devices.messages import Ignored, Report
from iobt_edge.mqtt.connection import Broker, LinkError
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.sniff.inventory import Inventory, as_json
from iobt_edge.sniff.messages import listen, read_messages
from iobt_edge.sniff.recording import RecordingBuilder
from iobt_edge.sniff.report import starting_config, summary
from iobt_edge.sources import CUSTOM_MAPPING, PRESETS, Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    presets = ", ".join([*PRESETS, CUSTOM_MAPPING])
    default = "the config's sources, or else whichever the topics suggest"
    add("--preset", metavar="NAME", help=f"one of {presets} (default: {default})")
    add("--topic", metavar="FILTER", help="the topics to read (default: the preset's, or #)")
    add("--messages", type=Path, metavar="FILE", help="read JSON lines instead of listening")
    add("--duration", type=_seconds, metavar="SECONDS", help="how long to listen (default: Ctrl-C)")
    add("--json", action="store_true", help="print a JSON line for each message, and no summary")
    add("--save", type=Path, metavar="FILE", help="write the readings as a recording")
    add_settings(parser, *BROKER_FLAGS, "node", "period")


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    if args.messages and (args.broker or args.duration):
        raise Refusal("bad_usage", "--messages reads a file: leave out --broker and --duration")
    if args.save:
        _check_output(args.save, [args.messages, args.config or os.environ.get(CONFIG_VARIABLE)])
    with closing(RecordingBuilder(settings.period)) as recording:
        sniffer, lost = _Sniffer(args, settings, recording if args.save else None), None
        try:
            if args.messages:
                sniffer.read(args.messages)
            else:
                sniffer.listen(args.duration)
        except LinkError as error:
            if not sniffer.inventory.messages:
                raise
            lost = error  # first report what was received until then
        if args.save:
            _save(recording, args.save, sniffer.clock_offset)
    if not args.json:
        sniffer.summarise()
    if lost:
        raise lost


class _Sniffer:
    """Decodes messages exactly as the daemon does, but into an inventory instead of the engine."""

    def __init__(
        self, args: argparse.Namespace, settings: Settings, recording: RecordingBuilder | None
    ) -> None:
        self.inventory = Inventory(settings, recording)
        self.clock_offset = 0.0
        self._settings, self._json = settings, args.json
        self._guessing = args.preset is None and not settings.sources
        self._sources = _sources(args, settings)
        self._used_sources: set[Source] = set()
        node_prefix = Topics(settings.node, settings.sensor_root).node_prefix
        self._devices = DeviceTracker(self._sources, self.inventory, node_prefix, settings.period)
        self._devices.exclude_own_entities(settings)
        if args.messages and args.json and args.preset:
            self._devices.take_all_topics()  # the whole file is for that preset
        if args.topic:
            self._filters = list(_source(CUSTOM_MAPPING, args.topic).filters)
        else:
            self._filters = ["#"] if self._guessing else self._devices.filters
        self._broker: str | None = None

    def read(self, path: Path) -> None:
        """Read messages from a file. It has no times, so they are taken to be a period apart."""
        for number, message in enumerate(read_messages(path)):
            self._on_message(message, number * self._settings.period, None)

    def listen(self, duration: float | None) -> None:
        broker, start = Broker.of(self._settings), time.monotonic()
        self._broker, self.clock_offset = str(broker), time.time()

        def on_message(topic: str, payload: bytes, retained: bool) -> None:
            self._on_message((topic, payload, retained), time.monotonic() - start, time.time())
            sys.stdout.flush()

        asyncio.run(listen(broker, self._filters, duration, on_message))

    def summarise(self) -> None:
        print(summary(self.inventory))
        sources = [s for s in self._sources if s in self._used_sources or not self._guessing]
        print(starting_config(self._broker, sources, self.inventory.examples.get(NO_SOURCE, [])))

    def _on_message(self, message: Message, now: float, unix_now: float | None) -> None:
        (topic, payload, retained), inventory = message, self.inventory
        inventory.now, inventory.messages = now, inventory.messages + 1
        try:
            outcomes = self._devices.take(topic, payload, now, unix_now, retained)
        except Refusal as malformed:
            inventory.ignore(topic, Ignored(str(malformed)))
            outcomes = []
        for decoded, refusal in outcomes:
            inventory.add(topic, decoded, refusal)
            if isinstance(decoded, Report) and (source := self._devices.source_of(topic)):
                self._used_sources.add(source)
        if self._json:
            print(orjson.dumps(as_json([decoded for decoded, _ in outcomes])).decode())


def _sources(args: argparse.Namespace, settings: Settings) -> list[Source]:
    if args.preset is not None:
        needs_topic = not PRESETS.get(args.preset.lower())  # the preset has no default topics
        return [_source(args.preset, args.topic or ("#" if needs_topic else None))]
    if settings.sources:
        return list(settings.sources)
    sources = list(sources_of(settings))
    for preset in filter(PRESETS.get, PRESETS):
        with suppress(Refusal):  # its extra is not installed
            decoder_for(source := Source(preset=preset))
            sources.append(source)
    return sources


def _source(preset: str, topic: str | None) -> Source:
    try:
        return Source(preset=preset, topic=topic)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        flag = "--preset" if error["loc"] == ("preset",) else "--topic"
        problem = error["ctx"]["error"] if error["type"] == "value_error" else error["msg"]
        raise Refusal("bad_usage", f"{flag}: {problem}") from None


def _check_output(path: Path, inputs: list[Path | str | None]) -> None:
    """Check that the file can be written now, rather than after an hour of listening."""
    if path.exists() and any(each and is_same_file(path, Path(each)) for each in inputs):
        raise Refusal("bad_usage", f"--save would overwrite the input {path}; name another file")
    try:
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise Refusal("bad_usage", f"--save: cannot write {path}: {error.strerror}") from None


def _save(recording: RecordingBuilder, path: Path, clock_offset: float) -> None:
    if not recording.columns:
        print(f"No live readings were heard, so {path} was not written", file=sys.stderr)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = recording.write(file, clock_offset)
    advice = "; it holds samples, so replay it with --window" if recording.has_samples else ""
    print(f"Saved {rows:,} rows to {path}{advice}", file=sys.stderr)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
