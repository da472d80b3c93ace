"""Random messages, all of which a daemon must refuse."""

import json

import msgpack

from iobt_edge.formats.payloads import MAX_READINGS_BYTES


def malformed_message(rng, root, commands):
    """A topic and a payload: readings, a label, or a request for one of `commands`."""
    word = f"{rng.getrandbits(32):x}"
    match rng.choice(["readings", "readings", "readings", "label", "request"]):
        case "readings":
            return f"sensors/{word}", _readings(rng, word)
        case "label":
            return f"{root}/label/{rng.choice(['default', word])}", _label(rng, word)
        case _:
            return f"{root}/request/{rng.choice([*commands, word])}", _request(rng, word)


def _broken(rng, sound):
    """Bytes that are neither JSON, MessagePack nor text, some of them made from `sound`."""
    text, packed = json.dumps(sound).encode(), msgpack.packb(sound)
    return rng.choice(
        [
            text[: rng.randrange(1, len(text))],
            text + b"}",
            packed[: rng.randrange(1, len(packed))],
            b"\xff" + rng.randbytes(rng.randrange(200)),
            b"[" * rng.randrange(1, 3000),
            b'{"a":' * 300 + b"1" + b"}" * 300,
        ]
    )


def _readings(rng, word):
    if rng.random() < 0.001:
        return b" " * (MAX_READINGS_BYTES + 1)
    if rng.random() < 0.5:
        return _broken(rng, {"level": 1.5, word: 2})
    useless = [float("nan"), float("inf"), 10**400, None, f"\x1b[2J{word}", [], {}]
    return json.dumps({word: rng.choice(useless)})


def _label(rng, word):
    if rng.random() < 0.5:
        return _broken(rng, {"value": word, "for": 10})
    senseless = [
        {word: 1},
        {"value": [word]},
        {"value": word * 1000},
        {"value": f"\0{word}"},
        {"value": float("nan")},
        {"value": word, "for": -1},
        {"value": word, "for": "long"},
        {"value": word, "start": 2, "end": 1},
        {"value": word, "start": 1},
    ]
    return json.dumps(rng.choice(senseless))


def _request(rng, word):
    sound = {"id": word, "task": "default", "nonce": rng.randbytes(24).hex()}
    if rng.random() < 0.5:
        return _broken(rng, sound)
    wrong = [
        {"task": "default"},
        {"id": [word]},
        {"id": word, "task": word * 5000},
        sound | {word: 1},
        sound | {word: 1, "signature": rng.randbytes(32).hex()},
        sound | {"signature": word},
    ]
    return json.dumps(rng.choice(wrong))
