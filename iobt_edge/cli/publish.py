"""Play a recording to a broker, as its sensors would have sent it."""

import argparse
import asyncio
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import median_low
from urllib.parse import unquote

import numpy as np

from iobt_edge.cli.config import BROKER_FLAGS, add_settings, load_settings
from iobt_edge.cli.recordings import (
    add_recording,
    labelled_task,
    open_recording,
    progress_bar,
    row_count,
)
from iobt_edge.formats.recording.block import Block
from iobt_edge.formats.recording.messages import RowEncoder
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.mqtt.connection import Broker, connect
from iobt_edge.protocol import Kind, LabelValue

BLOCK_ROWS = 32  # reading more at once would show as a pause in the messages
GAP_STEPS = 10  # a step this many times the usual one is a gap in the recording...
GAP_WAIT = 2.0  # ...and is skipped if it would take more seconds than this to play
MIN_LABEL_INTERVAL = 0.002  # seconds on average, since a daemon refuses labels that come too fast


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    add = parser.add_argument
    speed = "times faster than recorded, or max for as fast as the broker takes it (default: 1)"
    add("--speed", type=_speed, default=1.0, metavar="FACTOR", help=speed)
    stop = "send no labels from this row on; the first row is 0"
    add("--stop-labels", type=row_count, default=math.inf, metavar="ROW", help=stop)
    mute = "send nothing from these sensors from this row on, as in s1,s2@3000; may be repeated"
    add("--silence", type=_silence, action="extend", default=[], metavar="SENSORS@ROW", help=mute)
    add_settings(parser, *BROKER_FLAGS, "node", "sensor_root", "period")


def execute(args: argparse.Namespace) -> None:
    settings = load_settings(args)
    broker = Broker.of(settings)
    task = labelled_task(settings)
    # Labels go as text: only the daemon knows whether they are classes or numbers.
    recording = open_recording(args, Kind.CLASSIFICATION, settings)
    label_topic = f"iobt/{settings.node}/label/{task}"
    encoder = RowEncoder(
        recording.features, settings.sensor_root, label_topic, args.stop_labels, dict(args.silence)
    )
    rows, sent = asyncio.run(_play(recording, encoder, broker, args.speed))
    print(f"Published {rows:,} rows as {sent:,} messages to {broker}, with labels on {label_topic}")


def schedule(
    blocks: Iterable[Block], speed: float
) -> Iterator[tuple[float, list[float], LabelValue | None]]:
    """For each row: when it is due in seconds from the start, its readings, and its label."""
    due = 0.0
    previous = usual = None
    for times, values, labels in blocks:
        steps = np.diff(times, prepend=times[0] if previous is None else previous)
        waits, previous = (steps / speed).tolist(), times[-1]
        if usual is None and any(waits):
            usual = median_low(filter(None, waits))
        for wait, readings, label in zip(waits, values.tolist(), labels, strict=True):
            due += usual if usual and wait > max(GAP_STEPS * usual, GAP_WAIT) else wait
            yield due, readings, label


async def _play(
    recording: Recording, encoder: RowEncoder, broker: Broker, speed: float
) -> tuple[int, int]:
    """Publish the recording. Returns how many rows and messages the broker has acknowledged."""
    rows = sent = 0
    async with connect(broker) as link:
        with progress_bar("Publishing") as show_progress:
            start = asyncio.get_running_loop().time()
            label_due = 0.0
            for due, readings, label in schedule(recording.blocks(BLOCK_ROWS), speed):
                if label is not None:
                    due = label_due = max(due, label_due + MIN_LABEL_INTERVAL)
                await link.watch_until(start + due)
                for topic, payload in encoder.encode(rows, readings, label):
                    # Readings go at QoS 1 too: MQTT keeps order only within one QoS.
                    await link.publish(topic, payload, qos=1)
                    sent += 1
                rows += 1
                show_progress(recording.progress, rows)
            await link.drain()
    return rows, sent


def _speed(text: str) -> float:
    with suppress(ValueError):
        if (speed := math.inf if text.lower() == "max" else float(text)) > 0:
            return speed
    raise argparse.ArgumentTypeError(f"{text!r} is neither a number above 0 nor max")


def _silence(text: str) -> list[tuple[str, int]]:
    names, at, row = text.rpartition("@")
    if not at or not names:
        raise argparse.ArgumentTypeError(f"{text!r} should be like s1@3000 or s1,s2@3000")
    return [(unquote(name.strip()), row_count(row)) for name in names.split(",")]
