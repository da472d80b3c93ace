"""What holds for every preset."""

import json
import random
import sys

import numpy as np
import pytest

from iobt_edge.formats.devices import decoder, decoder_for, field_filter
from iobt_edge.formats.devices.messages import Report
from iobt_edge.formats.devices.sparkplug_schema import Payload
from iobt_edge.formats.payloads import MAX_RECORDS
from iobt_edge.protocol import MAX_MAGNITUDE, Refusal
from iobt_edge.sources import CUSTOM_MAPPING, PRESETS, Source

T = 1_800_000_000
BODY = {"a": 1.5, "b": {"c": "ON", "d": [1, 2]}, "time": "2027-01-15T12:00:00Z", "id": 4}
BLOCK = {"rate": 10, "x": [1, 2.5], "y": [3, None], "id": 4, "t": T}
METRICS = [
    {"name": b"bdSeq", "datatype": 4, "long_value": 1},
    {"name": b"a", "alias": 1, "datatype": 2, "int_value": 7, "timestamp": T * 1000},
    {"name": b"b", "datatype": 10, "double_value": 0.5},
]
PROTOBUF = Payload(timestamp=T * 1000, seq=1, metrics=METRICS).SerializeToString()

# Valid messages. @ stands for the device's name.
MESSAGES = {
    "native": [("sensors/@", BODY), ("sensors/@/acc", BLOCK)],
    CUSTOM_MAPPING: [("p/@", BODY), ("p/@", BLOCK), ("p/@/up", {"state": "online"})],
    "zigbee2mqtt": [("zigbee2mqtt/@", BODY), ("zigbee2mqtt/@/availability", b"online")],
    "tasmota": [("tele/@/SENSOR", BODY), ("tele/@/LWT", b"Online")],
    "esphome": [("@/sensor/a/state", b"21.5"), ("@/status", b"online")],
    "shelly-gen2": [("@/events/rpc", {"params": BODY | {"ts": T, "sys": {"wakeup_period": 9}}})],
    "rtl_433": [("rtl_433/gw/events", BODY | {"model": "@"})],
    "openmqttgateway": [("home/gw/BTtoMQTT/@", BODY)],
    "things-stack-v3": [("v3/a/devices/@/up", {"uplink_message": {"decoded_payload": BODY}})],
    "chirpstack-v4": [("application/a/device/@/event/up", BODY | {"object": BODY})],
    "homie-4": [("homie/@/n/p/$datatype", b"string"), ("homie/@/n/q", b"21.5")],
    "home-assistant": [
        ("homeassistant/sensor/@/state", b"21.5"),
        ("homeassistant/select/@/state", b"Cooking"),
        ("homeassistant/status", b"offline"),
    ],
    "senml": [("p", [{"bn": "@", "bt": T, "bv": 1, "n": "a", "v": 1}, {"t": -1, "vb": True}])],
    "telegraf": [("t", b'm,name=@,slave_id=1 a=1i,b="x y",c=t 1800000000\nm a=2')],
    "sparkplug-b": [(f"spBv1.0/g/{kind}/@", PROTOBUF) for kind in ("NDATA", "NDEATH", "NBIRTH")],
    "iobt-edge": [
        ("iobt/@/prediction/a", {"time": T, "prediction": "@", "confidence": 0.5}),
        ("iobt/@/prediction/b", {"time": T, "prediction": 21.5}),
        ("iobt/@/status", {"state": "offline"}),
    ],
}
KEYS = {
    CUSTOM_MAPPING: {
        "topic": "p/{m}",
        "online": "p/{m}/up",
        "name": "{m}/{id}",
        "time": "t",
        "unique": "id",
    },
    "senml": {"topic": "p"},
    "sparkplug-b": {"rebirth": True},
}
ODDITIES = [
    None,
    True,
    -1,
    1e308,
    10**400,
    float("nan"),
    "",
    "\0",
    "x" * 300,
    [],
    [[]],
    {},
    {"": 1},
]


def new_decoder(preset):
    return decoder_for(Source(preset=preset, **KEYS.get(preset, {})))


def encoded(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def reshaped(rng, message):
    """The message, with one value somewhere in it swapped for one of another shape."""
    if not isinstance(message, dict | list) or rng.random() < 0.1:
        return rng.choice(ODDITIES)
    copy = message.copy()
    at = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[at] = reshaped(rng, copy[at])
    return copy


def corrupted(rng, valid):
    at = rng.randrange(len(valid) + 1)
    patch = rng.choice([b"", rng.randbytes(1), rng.randbytes(3), b"/", b"\\", b'"', b"e999", b" "])
    return valid[:at] + patch + valid[at + rng.randint(0, 2) :]


@pytest.mark.parametrize("preset", [*PRESETS, CUSTOM_MAPPING])
def test_damaged_messages_are_refused_or_hold_only_usable_numbers(preset):
    rng, reader = random.Random(preset), new_decoder(preset)
    reports, refusals = [], []
    for _ in range(3000):
        topic, message = rng.choice(MESSAGES[preset])
        harm = rng.random()
        payload = encoded(reshaped(rng, message) if harm < 0.4 else message)
        if harm > 0.8:
            topic = corrupted(rng, topic.encode()).decode(errors="ignore")
        elif harm > 0.3:
            payload = corrupted(rng, payload)
        try:
            reports += [said for said in reader.decode(topic, payload) if isinstance(said, Report)]
        except Refusal as refusal:
            refusals.append(str(refusal).encode())  # it has to be fit to log
    assert reports
    assert refusals
    for report in reports:
        assert all(type(k) is str and abs(v) <= MAX_MAGNITUDE for k, v in report.readings.items())
        assert all(wave.ndim == 1 and not np.isinf(wave).any() for wave in report.waves.values())
        assert (report.rate is not None) == bool(report.waves)
        assert report.time is None or 1.5e9 < report.time < 5e9


@pytest.mark.parametrize("preset", [*PRESETS, CUSTOM_MAPPING])
def test_endless_new_names_take_no_more_memory(preset, monkeypatch):
    monkeypatch.setattr(decoder, "MAX_REMEMBERED", 16)
    monkeypatch.setattr(field_filter, "MAX_CACHED", 16)
    reader = new_decoder(preset)

    def blocks_after(numbers):
        for number in numbers:
            for topic, message in MESSAGES[preset]:
                name = f"device-{number:070}"  # too long for the JSON reader's own cache
                payload = (
                    message
                    if message is PROTOBUF
                    else encoded(message).replace(b"@", name.encode())
                )
                reader.decode(topic.replace("@", name), payload)
        return sys.getallocatedblocks()

    settled = blocks_after(range(1000))
    assert blocks_after(range(1000, 3000)) - settled < 1000


@pytest.mark.parametrize(
    ("preset", "topic", "payload", "cause"),
    [
        ("telegraf", "t", b"m a=1\n" * (MAX_RECORDS + 1), "too_large"),
        ("senml", "p", encoded([{"v": 1}] * (MAX_RECORDS + 1)), "too_large"),
        ("esphome", "a/" * decoder.MAX_TOPIC_LENGTH, b"1", "bad_name"),
        ("zigbee2mqtt", "zigbee2mqtt/" + "a" * 201, b"1", "bad_name"),
    ],
    ids=["lines", "records", "topic", "name"],
)
def test_a_message_past_a_limit_is_refused(preset, topic, payload, cause):
    with pytest.raises(Refusal) as caught:
        new_decoder(preset).decode(topic, payload)
    assert caught.value.cause == cause
