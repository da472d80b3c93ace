"""Any payload is either decoded or refused, and a signature verifies only the signed bytes."""

import hashlib
import hmac
import json
import random

import orjson
import pytest

from iobt_edge.control.requests import (
    MAX_REQUEST_BYTES,
    decode_request,
    encode_request,
    salvage_id,
)
from iobt_edge.control.schema import COMMANDS
from iobt_edge.protocol import Refusal
from tests.support.requests import mutate, odd_fields

KEY = b"ab" * 32


def test_a_signed_request_is_json_and_is_signed_as_the_docs_say():
    body = b'{ "id": 2,\n "task": "default" }'
    signature = hmac.new(KEY, b"hall\nreset\n" + body, hashlib.sha256).hexdigest()
    payload = body[:-1] + f', "signature": "{signature.upper()}" }}\n'.encode()
    assert json.loads(payload)["id"] == 2

    request = decode_request(payload)
    assert (request.id, request.arguments) == (2, {"task": "default"})
    assert request.is_signed_with(KEY, "hall", "reset")
    assert not request.is_signed_with(KEY, "yard", "reset")
    assert not request.is_signed_with(KEY, "hall", "pause")
    assert not request.is_signed_with(b"cd" * 32, "hall", "reset")
    assert not decode_request(body).is_signed_with(KEY, "hall", "reset")


def test_no_change_to_a_signed_request_passes_with_another_body():
    rng = random.Random(1)
    caught = 0
    for number in range(3000):
        note = rng.choice(["", 'x","signature":"' + "0" * 64 + '"}', "é\n"])
        fields = {"id": number, "sensor": "pump", "note": note, "nonce": "1f"}
        payload = encode_request("hall", "pin", fields, KEY)
        assert decode_request(payload).is_signed_with(KEY, "hall", "pin")
        try:
            changed = decode_request(mutate(rng, payload))
        except Refusal:
            continue
        genuine = changed.is_signed_with(KEY, "hall", "pin")
        assert not genuine or changed.body == orjson.dumps(fields)
        caught += not genuine
    assert caught > 100


def test_any_arguments_are_valid_or_refused_in_few_words():
    rng = random.Random(2)
    valid = set()
    for _ in range(20_000):
        never_valid = sorted(COMMANDS.keys() - valid)  # those with many arguments need more draws
        command = COMMANDS[rng.choice([*COMMANDS, *never_valid * len(COMMANDS)])]
        payload = json.dumps(odd_fields(rng, command)).encode()
        if rng.random() < 0.3:
            payload = mutate(rng, payload)
        try:
            command.validate(decode_request(payload).arguments)
            valid.add(command.name)
            error = ""
        except Refusal as refusal:
            error = str(refusal)
        assert len(orjson.dumps([salvage_id(payload), error])) < 1000
    assert valid == set(COMMANDS)


@pytest.mark.parametrize(
    ("payload", "cause", "salvaged"),
    [
        (b"", "malformed", None),
        (b"[1]", "malformed", None),
        (b"{}", "malformed", None),
        (b'{"id": true}', "malformed", None),
        (b'{"id": 1e999}', "malformed", None),
        (b'{"id": 18446744073709551616}', "malformed", None),
        (b"[" * 4000, "malformed", None),
        (b'{"id": "a", "task": ', "malformed", "a"),
        (b'{"id": 1, "nonce": 5}', "malformed", 1),
        (b'{"signature": "%s", "id": 1.5}' % (b"0" * 64), "malformed", 1.5),
        (b'{"id": 7, "note": "%s"}' % (b"x" * MAX_REQUEST_BYTES), "too_large", 7),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_request_keeps_its_id_if_that_can_be_read(payload, cause, salvaged):
    with pytest.raises(Refusal) as refused:
        decode_request(payload)
    assert (refused.value.cause, salvage_id(payload)) == (cause, salvaged)


@pytest.mark.parametrize(
    ("command", "fields", "words"),
    [
        ("reset", {}, 'reset needs "task"'),
        ("pause", {"tsk": "door"}, "no argument 'tsk'; it takes task"),
        ("limits", {"members": "3"}, "members: should be a valid integer"),
        ("take-back", {"start": "now", "end": "1h"}, "end is before start"),
        ("label", {"value": ["open"]}, "value: should be text, a number or a boolean"),
        ("label", {"value": "open", "for": "soon"}, "for: should be a duration"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(command, fields, words):
    with pytest.raises(Refusal, match=words):
        COMMANDS[command].validate(fields)
