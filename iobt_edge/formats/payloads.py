"""Parsing of inbound payloads and labels. Input that cannot be read raises `Refusal`."""

import math
import re
from datetime import datetime
from typing import Any

import msgpack
from pydantic_core import from_json

from iobt_edge.protocol import MAX_MAGNITUDE, SWITCH_WORDS, Label, Refusal, check_name

Bytes = bytes | bytearray

MAX_READINGS_BYTES = 2**21  # a second of three axes at 25 kHz, as JSON with every digit
MAX_LABEL_BYTES = 4096
MAX_CHANNELS = 1024  # in one message
MAX_RECORDS = 10_000  # lines, records or metrics in one message
MAX_DEPTH = 8  # of maps within maps
LABEL_KEYS = ("value", "for", "start", "end", "id")
UNTIL_CHANGED = "ever"  # as a label's "for"

# The range of plausible timestamps; an unset clock says 1970 or 2000. The range spans less than a
# factor of 1000, so a number's magnitude shows whether it is in s, ms, µs or ns.
EARLIEST, LATEST = 1_577_836_800, 4_102_444_800  # 2020 and 2100

# The first bytes of MessagePack maps and floats, with which no JSON starts. MessagePack's small
# integers are not accepted, since they look like text: the integer 53 is the byte of "5".
_MESSAGEPACK = frozenset([*range(0x80, 0x90), 0xDE, 0xDF, 0xCA, 0xCB])
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII)


def parse(payload: Bytes) -> Any:
    """Parse a payload as MessagePack or JSON, or else return it as bare text such as ON."""
    if payload and payload[0] in _MESSAGEPACK:
        return _unpack(payload)
    try:
        return from_json(payload)
    except ValueError:
        return _parse_text(payload)


def as_text(payload: Bytes) -> str:
    try:
        return payload.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise Refusal("malformed", "the message is not UTF-8 text") from None


def as_number(value: object) -> float | None:
    """Convert a JSON value to a reading, or to None if it is not one.

    >>> [as_number(value) for value in (True, "OFF", " 21.5", "warm", math.nan)]
    [1.0, 0.0, 21.5, None, None]
    """
    if isinstance(value, str):
        word = value.strip().lower()
        value = float(word) if _DECIMAL.fullmatch(word) else SWITCH_WORDS.get(word)
    if isinstance(value, int | float) and abs(value) <= MAX_MAGNITUDE:  # false for NaN
        return float(value)
    return None


def as_time(value: object) -> float | None:
    """Unix seconds from s, ms, µs or ns, or from ISO 8601 with a zone. None if it is not usable."""
    number = as_number(value)
    if number is not None:
        times = [number / unit for unit in (1, 1e3, 1e6, 1e9)]
    else:
        try:
            moment = datetime.fromisoformat(value if isinstance(value, str) else "")
        except ValueError:
            return None
        times = [moment.timestamp()] if moment.tzinfo else []
    return next((time for time in times if EARLIEST <= time < LATEST), None)


def is_flat(message: dict[str, Any]) -> bool:
    """Whether a map holds only usable numbers. Nearly every message does, so this must be fast.

    `hypot` checks the type, finiteness and magnitude of all the values in one C call.
    """
    try:
        return 0 < len(message) <= MAX_CHANNELS and math.hypot(*message.values()) <= MAX_MAGNITUDE
    except (TypeError, OverflowError):
        return False


def flatten(message: dict[str, Any]) -> dict[str, Any]:
    """Flatten nested maps, joining their keys with dots.

    >>> flatten({"accel": {"x": 0.5}, "unit": "g"})
    {'accel.x': 0.5, 'unit': 'g'}
    """
    values: dict[str, Any] = {}
    _collect(message, "", values, depth=1)
    return values


def check_size(payload: Bytes, limit: int) -> None:
    if len(payload) > limit:
        raise Refusal("too_large", f"the message is over the limit of {limit} bytes")


def check_channels(count: int) -> None:
    if count > MAX_CHANNELS:
        raise Refusal("too_many_channels", f"a message may hold {MAX_CHANNELS} channels at most")


def check_records(count: int) -> None:
    if count > MAX_RECORDS:
        raise Refusal("too_large", f"a message may hold {MAX_RECORDS} records at most")


def decode_label(payload: Bytes) -> Label:
    """Parse a label in any of its forms. `start` and `end` stay in Unix seconds.

    >>> decode_label(b"open") == decode_label(b'"open"') == decode_label(b'{"value": "open"}')
    True
    """
    check_size(payload, MAX_LABEL_BYTES)
    message = parse(payload)
    fields = message if isinstance(message, dict) else {"value": message}
    for key in fields:
        if key not in LABEL_KEYS:
            raise _bad_label(f"a label has no key {key!r:.40}; it takes {', '.join(LABEL_KEYS)}")
    if "value" not in fields:
        raise _bad_label('a label needs a "value"')

    value = fields["value"]
    if isinstance(value, str) and not value.strip():
        raise Refusal("empty_label", 'the label is empty; to stop a label, send {"value": null}')
    if not isinstance(value, str | int | float | None):
        raise _bad_label("a label's value must be text, a number, a boolean or null")
    if isinstance(value, int | float) and not abs(value) <= MAX_MAGNITUDE:
        raise _bad_label(f"a label's number must be within ±{MAX_MAGNITUDE:g}")

    duration, start, end = (_seconds(fields, key) for key in ("for", "start", "end"))
    if (label_id := fields.get("id")) is not None and type(label_id) not in (str, int):
        raise _bad_label('"id" must be text or a whole number')
    return Label(value, duration, start, end, None if label_id is None else str(label_id))


def _parse_text(payload: Bytes) -> Any:
    """Parse JSON that has a byte-order mark, or else return bare text."""
    text = as_text(payload)
    try:
        return from_json(text)
    except ValueError as error:  # the parser has no error codes, so only its wording tells why
        if "recursion limit" in str(error):
            raise _too_deep() from None
        if "number out of range" in str(error):
            raise Refusal("out_of_range", "a number has too many digits") from None
        if text.startswith(("{", "[", '"', "'{")):  # broken JSON must not be accepted as text
            raise Refusal("malformed", f"the message is not valid JSON: {error}") from None
    return text


def _unpack(payload: Bytes) -> Any:
    try:
        return msgpack.unpackb(payload, object_hook=_with_text_keys)
    except msgpack.StackError:
        raise _too_deep() from None
    except (ValueError, OverflowError):
        raise Refusal("malformed", "the message is not valid MessagePack with text keys") from None


def _with_text_keys(fields: dict[Any, Any]) -> dict[str, Any]:
    if bytes in map(type, fields):  # the only other key type that `unpackb` allows
        raise ValueError
    return fields


def _collect(fields: dict[str, Any], prefix: str, values: dict[str, Any], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep()
    check_channels(len(fields))
    for key, value in fields.items():
        if isinstance(value, dict):
            check_name("the channel", prefix + key)
            _collect(value, f"{prefix}{key}.", values, depth + 1)
        else:
            values[prefix + key] = value
    check_channels(len(values))


def _seconds(fields: dict[str, Any], key: str) -> float | None:
    if (value := fields.get(key)) is None:
        return None
    if (key, value) == ("for", UNTIL_CHANGED):
        return math.inf
    if type(value) not in (int, float) or not abs(value) <= MAX_MAGNITUDE:
        raise _bad_label(f'"{key}" must be a number of seconds, not {value!r:.40}')
    return float(value)


def _bad_label(message: str) -> Refusal:
    return Refusal("bad_label", message)


def _too_deep() -> Refusal:
    return Refusal("too_deep", f"the message is nested more than {MAX_DEPTH} deep")
