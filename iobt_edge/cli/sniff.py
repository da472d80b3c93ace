"""Show what would be taken from a site's messages, what would not, and a config to start from."""

import argparse
import asyncio
import math
import os
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import orjson
from pydantic import ValidationError

from iobt_edge.cli.config import BROKER_FLAGS, CONFIG_VARIABLE, add_settings, load_settings
from iobt_edge.daemon.ingest.devices import NO_SOURCE, DeviceTracker, sources_of
from iobt_edge.daemon.topics import Topics
from iobt_edge.formats.devices import Report, decoder_for
from iobt_edge.mqtt.connection import Broker, LinkError
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings
from iobt_edge.sniff.messages import Message, listen, read_messages
from iobt_edge.sniff.recording import Recorder
from iobt_edge.sniff.report import starting_config, summary
from iobt_edge.sniff.survey import Survey, meaning
from iobt_edge.sources import OWN_MAPPING, PRESETS, Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--preset",
        metavar="NAME",
        help=f"one of {', '.join([*PRESETS, OWN_MAPPING])} "
        "(default: the config's sources, or else whichever the topics suggest)",
    )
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
    with ExitStack() as stack:
        recorder = None
        if args.save:
            _check_output(
                args.save, [args.messages, args.config or os.environ.get(CONFIG_VARIABLE)]
            )
            recorder = stack.enter_context(closing(Recorder(settings.period)))
        sniffer = _Sniffer(args, settings, recorder)
        lost = None
        try:
            if args.messages:
                sniffer.read(args.messages)
            else:
                sniffer.listen(args.duration)
        except LinkError as error:
            if not sniffer.survey.messages:
                raise
            lost = error  # what was heard until then is still worth having
        if recorder is not None:
            _save(recorder, args.save, sniffer.clock_offset)
        if not args.json:
            sniffer.summarise()
        if lost:
            raise lost


class _Sniffer:
    """Runs messages through the daemon's own feeds, into a survey instead of the engine."""

    def __init__(
        self, args: argparse.Namespace, settings: Settings, recorder: Recorder | None
    ) -> None:
        self.survey = Survey(settings, recorder)
        self.clock_offset = 0.0
        self._settings, self._json = settings, args.json
        self._guessing = args.preset is None and not settings.sources
        self._sources = _sources(args, settings)
        self._fruitful: set[Source] = set()
        own_prefix = Topics(settings.node, settings.sensor_root).node_prefix
        self._feeds = DeviceTracker(self._sources, self.survey, own_prefix, settings.period)
        if args.messages and args.json and args.preset:
            self._feeds.take_all_topics()  # the whole file is for that preset
        if args.topic:
            self._filters = list(_source(OWN_MAPPING, args.topic).filters)
        else:
            self._filters = ["#"] if self._guessing else self._feeds.filters
        self._broker: str | None = None

    def read(self, path: Path) -> None:
        """A file has no times, so its messages are a period apart."""
        for number, message in enumerate(read_messages(path)):
            self._hear(message, number * self._settings.period, None)

    def listen(self, duration: float | None) -> None:
        broker, start = Broker.of(self._settings), time.monotonic()
        self._broker, self.clock_offset = str(broker), time.time()

        def on_ready() -> None:
            until = f"for {duration:g} s" if duration else "until Ctrl-C"
            print(f"Listening to {', '.join(self._filters)} at {broker} {until}", file=sys.stderr)

        def hear(message: Message) -> None:
            self._hear(message, time.monotonic() - start, time.time())
            sys.stdout.flush()

        asyncio.run(listen(broker, self._filters, duration, on_ready, hear))

    def summarise(self) -> None:
        print(summary(self.survey))
        sources = [each for each in self._sources if each in self._fruitful or not self._guessing]
        print(starting_config(self._broker, sources, self.survey.examples.get(NO_SOURCE.why, [])))

    def _hear(self, message: Message, now: float, unix_now: float | None) -> None:
        topic, survey = message.topic, self.survey
        survey.now, survey.messages = now, survey.messages + 1
        try:
            outcomes = self._feeds.take(topic, message.payload, now, unix_now, message.retain)
        except Refusal as malformed:
            survey.ignore(topic, str(malformed))
            outcomes = []
        for said, refusal in outcomes:
            survey.note(topic, said, refusal)
            if isinstance(said, Report) and (source := self._feeds.source_of(topic)):
                self._fruitful.add(source)
        if self._json:
            print(orjson.dumps(meaning([said for said, _ in outcomes])).decode())


def _sources(args: argparse.Namespace, settings: Settings) -> list[Source]:
    if args.preset is not None:
        # Some presets have no topics of their own.
        homeless = not PRESETS.get(args.preset.lower())
        return [_source(args.preset, args.topic or ("#" if homeless else None))]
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
        raise Refusal(
            "bad_usage", f"{flag}: {error['msg'].removeprefix('Value error, ')}"
        ) from None


def _check_output(path: Path, inputs: list[Path | str | None]) -> None:
    """Fail now, and not after an hour of listening."""
    if path.exists() and any(
        each and Path(each).exists() and path.samefile(each) for each in inputs
    ):
        raise Refusal("bad_usage", f"--save would overwrite the input {path}; name another file")
    try:
        existed = path.exists()
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise Refusal("bad_usage", f"--save: cannot write {path}: {error.strerror}") from None


def _save(recorder: Recorder, path: Path, clock_offset: float) -> None:
    if not recorder:
        print(f"No live readings were heard, so {path} was not written", file=sys.stderr)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = recorder.write(file, clock_offset)
    advice = "; it holds samples, so replay it with --window" if recorder.has_samples else ""
    print(f"Saved {rows:,} rows to {path}{advice}", file=sys.stderr)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
