"""Inbound MQTT payloads: sensors' readings and labels. What cannot be read raises `Refusal`."""

import math
from typing import Any

import msgpack
from pydantic_core import from_json

from iobt_edge.protocol import DEFAULT_CHANNEL, MAX_MAGNITUDE, Label, Refusal, check_name

Bytes = bytes | bytearray

MAX_READINGS_BYTES = 65_536
MAX_LABEL_BYTES = 4096
MAX_CHANNELS = 1024  # in one message
MAX_DEPTH = 8  # of maps within maps
LABEL_KEYS = ("value", "for", "start", "end", "id")

# The first bytes of MessagePack's maps and floats. No JSON starts with one. Its small integers
# cannot be told from text: the byte that is 53 there is the text "5".
_MESSAGEPACK = frozenset([*range(0x80, 0x90), 0xDE, 0xDF, 0xCA, 0xCB])


def decode_readings(payload: Bytes, channel: str = "") -> dict[str, float]:
    """The numbers in a sensor's message, by channel. `channel` is the name that its topic gave.

    >>> decode_readings(b'{"accel": {"x": 0.5}, "unit": "g"}', "rear")
    {'rear.accel.x': 0.5}
    """
    _check_size(payload, MAX_READINGS_BYTES)
    if not payload:
        raise Refusal("no_reading", "the message is empty")
    if payload[0] in _MESSAGEPACK:
        message = _unpack(payload)
    else:
        message = _parse_json(payload)
        if not channel and type(message) is dict and _is_flat(message):
            return message

    readings: dict[str, float] = {}
    if isinstance(message, dict):
        _collect(message, f"{channel}." if channel else "", readings, depth=1)
    else:
        _collect({channel or DEFAULT_CHANNEL: message}, "", readings, depth=1)
    if not readings:
        raise Refusal(
            "no_reading", f"the message holds no boolean, and no number within ±{MAX_MAGNITUDE:g}"
        )
    return readings


def decode_label(payload: Bytes) -> Label:
    """A label in any of its forms. `start` and `end` stay Unix seconds.

    >>> decode_label(b"open") == decode_label(b'"open"') == decode_label(b'{"value": "open"}')
    True
    """
    _check_size(payload, MAX_LABEL_BYTES)
    message = _unpack(payload) if payload and payload[0] in _MESSAGEPACK else _parse_text(payload)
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
    return Label(value, duration, start, end, _label_id(fields.get("id")))


def _check_size(payload: Bytes, limit: int) -> None:
    if len(payload) > limit:
        raise Refusal("too_large", f"the message has {len(payload)} bytes; the limit is {limit}")


def _parse_json(document: Bytes | str) -> Any:
    try:
        return from_json(document)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep() from None
        if "number out of range" in str(error):
            raise Refusal("out_of_range", "a number has too many digits") from None
        raise Refusal("malformed", f"the message is not valid JSON: {error}") from None


def _parse_text(payload: Bytes) -> Any:
    """JSON, or else bare text."""
    try:
        text = payload.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise Refusal("malformed", "the message is not UTF-8 text") from None
    try:
        return _parse_json(text)
    except Refusal:
        if text.startswith(("{", "[", '"', "'{")):  # broken JSON must not become a class
            raise
        return text


def _unpack(payload: Bytes) -> Any:
    try:
        return msgpack.unpackb(payload)
    except msgpack.StackError:
        raise _too_deep() from None
    except (ValueError, OverflowError):
        raise Refusal("malformed", "the message is not valid MessagePack with text keys") from None


def _is_flat(message: dict[str, Any]) -> bool:
    """Whether a map is fit to use as it is: nearly every message is, so this has to be cheap.

    `hypot` checks the type, finiteness and size of all the values in one call into C.
    """
    try:
        return 0 < len(message) <= MAX_CHANNELS and math.hypot(*message.values()) <= MAX_MAGNITUDE
    except (TypeError, OverflowError):
        return False


def _collect(fields: dict[Any, Any], prefix: str, readings: dict[str, float], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep()
    for key, value in fields.items():
        if not isinstance(key, str):
            raise Refusal("malformed", "a map's keys must be text")
        if isinstance(value, dict):
            check_name("the channel", prefix + key)
            _collect(value, f"{prefix}{key}.", readings, depth + 1)
        elif isinstance(value, int | float) and abs(value) <= MAX_MAGNITUDE:  # so not NaN
            readings[prefix + key] = float(value)
    if len(readings) > MAX_CHANNELS:
        raise Refusal("too_many_channels", f"a message may hold {MAX_CHANNELS} channels at most")


def _seconds(fields: dict[str, Any], key: str) -> float | None:
    value = fields.get(key)
    if value is None:
        return None
    if type(value) not in (int, float) or not abs(value) <= MAX_MAGNITUDE:
        raise _bad_label(f'"{key}" must be a number of seconds, not {value!r:.40}')
    return float(value)


def _label_id(value: Any) -> str | None:
    if value is None:
        return None
    if type(value) not in (str, int):
        raise _bad_label('"id" must be text or a whole number')
    return str(value)


def _bad_label(message: str) -> Refusal:
    return Refusal("bad_label", message)


def _too_deep() -> Refusal:
    return Refusal("too_deep", f"the message is nested more than {MAX_DEPTH} deep")
