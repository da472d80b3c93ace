"""The messages that `sniff` examines, read from a file or from a broker."""

import asyncio
import base64
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import orjson

from iobt_edge.mqtt.connection import Broker, connect
from iobt_edge.mqtt.filters import Copies
from iobt_edge.mqtt.publish_parser import Message
from iobt_edge.protocol import Refusal

MAX_LINE_LENGTH = 16_000_000  # characters


def read_messages(path: Path) -> Iterator[Message]:
    """Read a file of JSON lines. The first invalid line raises a Refusal."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
                try:
                    if line.strip():
                        yield _message(line)
                except ValueError as error:
                    raise Refusal("bad_messages", f"{path}, line {number}: {error}") from None
    except UnicodeDecodeError:
        raise Refusal("bad_messages", f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise Refusal("bad_messages", f"{path}: cannot read it: {error.strerror}") from None


def _message(line: str) -> Message:
    if len(line) == MAX_LINE_LENGTH:
        raise ValueError(f"longer than {MAX_LINE_LENGTH:,} characters")
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at column {error.colno}: {error.msg}") from None
    match fields:
        case {"topic": str(topic), "payload": payload} if topic:
            retain, encoding = fields.get("retain") or False, fields.get("encoding")
        case _:
            raise ValueError('a line is like {"topic": "sensors/door", "payload": "1"}')
    if retain not in (True, False):
        raise ValueError('"retain" must be true or false')
    if encoding is None:
        data = payload.encode() if isinstance(payload, str) else orjson.dumps(payload)
        return topic, b"" if payload is None else data, bool(retain)
    if encoding != "base64":
        raise ValueError('"encoding" must be "base64", or left out')
    try:
        return topic, base64.b64decode(payload, validate=True), bool(retain)
    except (ValueError, TypeError):
        raise ValueError('"payload" is not base64') from None


async def listen(
    broker: Broker,
    filters: Sequence[str],
    duration: float | None,
    on_message: Callable[[str, bytes, bool], None],
) -> None:
    """Listen until `duration` has passed, or until SIGINT or SIGTERM. Nothing is published."""
    loop, copies = asyncio.get_running_loop(), Copies(filters)
    done: asyncio.Future[None] = loop.create_future()

    def deliver(topic: str, payload: bytes, retained: bool) -> None:
        try:
            if not done.done() and not copies.is_copy(topic, payload, time.monotonic()):
                on_message(topic, payload, retained)
        except Exception as error:  # such as a closed pipe, which must not become a `LinkError`
            done.set_exception(error)

    async with connect(broker, on_message=deliver) as link:
        await link.subscribe(dict.fromkeys(filters, 0))
        lost: asyncio.Future[None] = asyncio.create_task(link.watch())
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, done.cancel)
        until = f"for {duration:g} s" if duration else "until Ctrl-C"
        print(f"Listening to {', '.join(filters)} at {broker} {until}", file=sys.stderr)
        ended, _ = await asyncio.wait([done, lost], timeout=duration, return_when="FIRST_COMPLETED")
        lost.cancel()
        for future in ended:
            if not future.cancelled():
                future.result()
