import random

import pytest

from iobt_edge.mqtt.publish_parser import MAX_PACKET, PublishParser

PINGRESP, PUBACK = b"\xd0\x00", b"\x40\x02\x00\x07"


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def publish(topic, payload, retained=False, mid=None, properties=None):
    body = len(topic.encode()).to_bytes(2) + topic.encode()
    body += b"" if mid is None else mid.to_bytes(2)
    body += b"" if properties is None else number(len(properties)) + properties
    header = 0x30 | (mid is not None) << 1 | retained
    return bytes([header]) + number(len(body + payload)) + body + payload


def split_at_random(parser, stream, rng, longest):
    messages, at = [], 0
    while at < len(stream):
        messages += parser.split(stream[at : (at := at + rng.randint(0, longest))])
    return messages


@pytest.mark.parametrize("mqtt5", [False, True])
@pytest.mark.parametrize("longest", [2, 100, 100_000])
def test_a_stream_gives_the_same_however_it_is_cut(mqtt5, longest):
    rng = random.Random(longest)
    stream, sent, mids, others = b"", [], [], b""
    for turn in range(100):
        size = rng.choice([0, 1, 110, 128, 300, 17_000 if turn < 20 else 5])
        sent.append((f"süd/{turn}", rng.randbytes(size), rng.random() < 0.3))
        mid = rng.choice([None, rng.randint(1, 65_535)])
        properties = rng.randbytes(rng.choice([0, 5, 200])) if mqtt5 else None
        other = rng.choice([b"", PINGRESP, PUBACK])
        stream += publish(*sent[-1], mid, properties) + other
        mids += [mid] if mid else []
        others += other

    parser = PublishParser(mqtt5)
    assert split_at_random(parser, stream, rng, longest) == sent
    assert (parser.unacknowledged, parser.others) == (mids, others)


def test_only_the_start_of_a_huge_message_is_kept_and_the_next_is_whole():
    stream = publish("big", bytes(3 * MAX_PACKET), mid=9) + publish("small", b"1")
    parser = PublishParser(mqtt5=False)
    (_, start, _), after = split_at_random(parser, stream, random.Random(0), 2**18)
    assert MAX_PACKET - 10 < len(start) <= MAX_PACKET
    assert (after, parser.unacknowledged) == (("small", b"1", False), [9])


def test_what_is_not_mqtt_is_an_error():
    with pytest.raises(ValueError, match="length"):
        PublishParser(mqtt5=False).split(b"\xff" * 8)
