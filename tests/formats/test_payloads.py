import json
import math
import random

import msgpack
import pytest

from iobt_edge.formats.devices import decoder_for
from iobt_edge.formats.payloads import (
    MAX_CHANNELS,
    MAX_DEPTH,
    MAX_READINGS_BYTES,
    as_time,
    decode_label,
)
from iobt_edge.protocol import MAX_MAGNITUDE, Label, Refusal, class_name
from iobt_edge.sources import Source

NATIVE = decoder_for(Source(preset="native"))


def decode_readings(payload, channel=""):
    (report,) = NATIVE.decode(f"sensors/pump/{channel}".rstrip("/"), payload)
    return report.readings


def to_json(message):
    return json.dumps(message).encode()


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def refusal_of(decode, payload):
    with pytest.raises(Refusal) as caught:
        decode(payload)
    return caught.value


@pytest.mark.parametrize("encode", [to_json, msgpack.packb])
@pytest.mark.parametrize(
    ("message", "channel", "expected"),
    [
        ({"temp": 21.5, "lux": 300}, "", {"temp": 21.5, "lux": 300}),
        (21.5, "", {"value": 21.5}),
        (21.5, "air/temp", {"air.temp": 21.5}),
        ({"x": 1}, "accel", {"accel.x": 1}),
        ({"a": {"b": {"c": 2}}, "d": 3}, "", {"a.b.c": 2, "d": 3}),
        ({"open": True, "wet": False}, "", {"open": 1, "wet": 0}),
        ({"temp": 1, "unit": "C", "tags": ["a"], "lux": None}, "", {"temp": 1}),
        ({"amps": [1.5, 2]}, "", {"amps.0": 1.5, "amps.1": 2}),
        ({"a": "ON", "b": "off", "c": " -2.5e1", "d": "1_0"}, "", {"a": 1, "b": 0, "c": -25}),
        ({"battery": 80, "id": "7", "rate": 3}, "", {"battery": 80, "id": 7, "rate": 3}),
        ({"a": MAX_MAGNITUDE, "b": -MAX_MAGNITUDE}, "", {"a": 1e30, "b": -1e30}),
        (nested(MAX_DEPTH), "", {".".join("a" * MAX_DEPTH): 1}),
    ],
)
def test_readings_are_named_by_topic_and_keys(encode, message, channel, expected):
    assert decode_readings(encode(message), channel) == expected


@pytest.mark.parametrize(
    ("payload", "value"),
    [(b"ON", 1), (b"False", 0), (b'"5"', 5), (b"+5\r\n", 5), (b"07.5", 7.5), (b"\xef\xbb\xbf2", 2)],
)
def test_a_bare_word_or_number_is_a_reading(payload, value):
    assert decode_readings(payload) == {"value": value}


@pytest.mark.parametrize(
    "stamp",
    [
        1_800_000_000.5,
        1_800_000_000_500,
        1_800_000_000_500_000,
        "1800000000500000000",
        "2027-01-15T08:00:00.500000000Z",
        "2027-01-15 09:00:00.5+0100",
    ],
)
def test_a_time_is_read_in_any_unit_or_zone(stamp):
    assert as_time(stamp) == pytest.approx(1_800_000_000.5, abs=1e-3)


@pytest.mark.parametrize(
    "stamp", ["2027-01-15T08:00:00", "1970-01-01T00:00:14Z", 14, 946_684_800_000, "noon", None, []]
)
def test_a_time_without_a_zone_or_from_an_unset_clock_is_not_usable(stamp):
    assert as_time(stamp) is None


def test_the_text_5_is_not_messagepacks_53():
    assert decode_readings(b"5") == {"value": 5}


@pytest.mark.parametrize("wild", [b"NaN", b"-Infinity", b"1e999", b"1e31", b"9" * 400])
def test_a_wild_number_is_a_missing_reading_and_costs_no_other_channel(wild):
    assert decode_readings(b'{"a": 1, "b": %s}' % wild) == {"a": 1}
    assert decode_readings(msgpack.packb({"a": 1, "b": float(wild)})) == {"a": 1}


BAD_READINGS = {
    "no_reading": [b"{}", b"null", b"21 kPa", b"[]", b'{"unit": "C"}', b"\x80", b"NaN"],
    "malformed": [
        b'{"a": 1',
        b"\xff",
        b"\x81\xa1a",
        b"\x81\x01\x01",
        b"\x81\xc4\x01a\x01",
    ],
    "out_of_range": [b"9" * 5000],
    "too_deep": [
        to_json(nested(MAX_DEPTH + 1)),
        b'{"a":' * 5000,
        b"[" * 50_000,
        b"\x81\xa1a" * 5000 + b"\x01",
    ],
    "too_large": [b"1" + b" " * MAX_READINGS_BYTES],
    "too_many_channels": [to_json(dict.fromkeys(range(MAX_CHANNELS + 1), 1))],
    "bad_name": [to_json({"a" * 1000: {"b": 1}})],
}


@pytest.mark.parametrize("cause", BAD_READINGS)
def test_bad_readings_are_refused_by_cause(cause):
    causes = [refusal_of(decode_readings, payload).cause for payload in BAD_READINGS[cause]]
    assert causes == [cause] * len(causes)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b"open", Label("open")),
        (b'"open"', Label("open")),
        (b"\xef\xbb\xbfdoor open\r\n", Label("door open")),
        ("geöffnet".encode(), Label("geöffnet")),
        (b"007", Label("007")),
        (b"2.5", Label(2.5)),
        (b"null", Label(None)),
        (b'{"value": null}', Label(None)),
        (b'{"value": "open", "for": 30}', Label("open", duration=30)),
        (b'{"value": 1, "start": 5, "end": 9.5, "id": 7}', Label(1, start=5, end=9.5, id="7")),
        (msgpack.packb({"value": "open", "id": "a"}), Label("open", id="a")),
    ],
)
def test_every_form_of_label_is_read(payload, expected):
    assert decode_label(payload) == expected


def test_every_spelling_of_a_whole_number_is_one_class():
    payloads = [b"73", b"73.0", b'"73"', b'{"value": 73.0}']
    assert {class_name(decode_label(payload).value) for payload in payloads} == {"73"}


@pytest.mark.parametrize(
    ("payload", "cause", "words"),
    [
        (b"", "empty_label", "empty"),
        (b" \n", "empty_label", "empty"),
        (b'{"value": ""}', "empty_label", "empty"),
        (b'{"value": "a", "four": 3}', "bad_label", "'four'"),
        (b'{"for": 3}', "bad_label", '"value"'),
        (b'{"value": "a"', "malformed", "JSON"),
        (b"{'value': 'a'}", "malformed", "JSON"),
        (b'\'{"value": "a"}\'', "malformed", "JSON"),
        (b"\xff", "malformed", "UTF-8"),
        (b'["a"]', "bad_label", "text"),
        (b"NaN", "bad_label", "number"),
        (b'{"value": 1, "for": 0}', "bad_label", '"for"'),
        (b'{"value": 1, "for": "5m"}', "bad_label", "seconds"),
        (b'{"value": 1, "for": true}', "bad_label", "seconds"),
        (b'{"value": 1, "start": 1e999, "end": 1e999}', "bad_label", "seconds"),
        (b'{"value": 1, "start": 1}', "bad_label", "together"),
        (b'{"value": 1, "start": 2, "end": 1}', "bad_label", "before"),
        (b'{"value": 1, "start": 1, "end": 2, "for": 1}', "bad_label", "not both"),
        (b'{"value": null, "start": 1, "end": 2}', "bad_label", "null"),
        (b'{"value": 1, "id": [1]}', "bad_label", '"id"'),
        pytest.param(b"a" * 5000, "too_large", "4096", id="oversize"),
    ],
)
def test_a_bad_label_is_refused_with_its_cause(payload, cause, words):
    refusal = refusal_of(decode_label, payload)
    assert refusal.cause == cause
    assert words in str(refusal)


def random_message(rng, prefix="", depth=1):
    """A map, and the readings that it holds."""
    message, readings = {}, {}
    for key in rng.sample("abcdefghijklmnopqrstuvwxyzé温", rng.choice([1, 3, 20 // depth**2])):
        shape = rng.random()
        if shape < 0.1 and depth < 4:
            message[key], inner = random_message(rng, f"{prefix}{key}.", depth + 1)
            readings |= inner
        elif shape < 0.2:
            message[key] = rng.choice(["12:30", None, ["text"]])
        else:
            number = rng.choice([rng.gauss(0, 1e6), rng.randrange(-(2**50), 2**50), True, False])
            message[key] = readings[prefix + key] = number
    return message, readings


def test_random_messages_read_the_same_in_both_encodings():
    rng = random.Random(0)
    for _ in range(1000):
        message, expected = random_message(rng)
        for payload in (to_json(message), msgpack.packb(message)):
            if expected:
                assert decode_readings(payload) == expected
            else:
                assert refusal_of(decode_readings, payload).cause == "no_reading"


def damaged(rng, message):
    payload = bytearray(rng.choice([to_json, msgpack.packb])(message))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(payload) + 1)
        patch = rng.choice(
            [b"", rng.randbytes(1), rng.randbytes(4), b"e999", b"9", b"-", b"\\ud800"]
        )
        payload[at : at + rng.randint(0, 2)] = patch
    return bytes(payload)


def outcomes(decode, payloads):
    """What decodes. The rest must raise a refusal that can be published."""
    for payload in payloads:
        try:
            yield decode(payload)
        except Refusal as refusal:
            str(refusal).encode()


def test_damaged_readings_are_refused_or_hold_only_usable_numbers():
    rng = random.Random(1)
    payloads = [damaged(rng, random_message(rng)[0]) or b"{" for _ in range(10_000)]
    decoded = list(outcomes(lambda payload: NATIVE.decode("sensors/pump", payload), payloads))
    assert 100 < len(decoded) < len(payloads)
    for (report,) in decoded:
        assert (readings := report.readings) or report.words
        assert all(type(key) is str and abs(v) <= MAX_MAGNITUDE for key, v in readings.items())


def test_damaged_labels_are_refused_or_consistent():
    rng = random.Random(2)
    forms = ["open", {"value": 2.5, "for": 30}, {"value": "a", "start": 10, "end": 20, "id": "x"}]
    payloads = [damaged(rng, rng.choice(forms)) for _ in range(10_000)]
    decoded = list(outcomes(decode_label, payloads))
    assert 100 < len(decoded) < len(payloads)
    for label in decoded:
        assert label.value is None or isinstance(label.value, str) or math.isfinite(label.value)
        assert label.duration is None or 0 < label.duration < math.inf
        assert label.start is label.end is None or label.start <= label.end
