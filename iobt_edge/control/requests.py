"""A request's wire format: a JSON map with an `id`, and optionally a `signature` as its last key.

The signature covers the body, which is the request's bytes without that key. So the JSON needs no
canonical form, and the bytes that are verified are the bytes that are parsed.
"""

import hmac
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic_core import from_json

from iobt_edge.control.schema import IMPORT_PART, Command
from iobt_edge.protocol import MAX_NAME_LENGTH, Refusal

MAX_REQUEST_BYTES = 4096
PART_BYTES = 3 << 14  # of an upload in one request. In Base64 they fit AWS IoT's 128 kB with room

RequestId = str | int | float

_SIGNATURE = re.compile(rb',\s*"signature"\s*:\s*"([0-9a-fA-F]{64})"\s*}\s*\Z')


@dataclass(frozen=True, slots=True)
class Request:
    id: RequestId
    arguments: dict[str, Any]
    nonce: str | None
    body: bytes
    signature: str | None

    def is_signed_with(self, key: bytes, node: str, command: str) -> bool:
        return hmac.compare_digest(self.signature or "", _signature(key, node, command, self.body))


def encode_request(node: str, command: str, fields: Mapping[str, Any], key: bytes | None) -> bytes:
    body = orjson.dumps(fields)
    if key is None:
        return body
    return body[:-1] + f',"signature":"{_signature(key, node, command, body)}"}}'.encode()


def size_limit(command: Command) -> int:
    return MAX_REQUEST_BYTES + (PART_BYTES * 4 // 3 if command is IMPORT_PART else 0)


def decode_request(payload: bytes, limit: int = MAX_REQUEST_BYTES) -> Request:
    if len(payload) > limit:
        raise Refusal("too_large", f"the request has {len(payload)} bytes; the limit is {limit}")
    signed = _SIGNATURE.search(payload)
    body = payload[: signed.start()] + b"}" if signed else payload
    try:
        fields = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise Refusal("malformed", f"the request is not valid JSON: {error}") from None
    if (request_id := _id_in(fields)) is None:
        forms = f'a number, or text of up to {MAX_NAME_LENGTH} characters, as in {{"id": 1}}'
        raise Refusal("malformed", f'a request is a JSON map with an "id": {forms}')
    if "signature" in fields:
        raise Refusal("malformed", '"signature" must be the last key, and hold 64 hex digits')
    del fields["id"]
    nonce = fields.pop("nonce", None)
    if not isinstance(nonce, str | None):
        raise Refusal("malformed", '"nonce" must be text')
    return Request(request_id, fields, nonce, body, signed[1].decode().lower() if signed else None)


def salvage_id(payload: bytes) -> RequestId | None:
    """Read the id of a malformed or oversized request, if it comes before the error."""
    with suppress(ValueError):
        return _id_in(from_json(payload[:MAX_REQUEST_BYTES], allow_partial=True))
    return None


def _id_in(fields: object) -> RequestId | None:
    match fields:
        case {"id": bool()}:
            return None
        case {"id": str(text)} if len(text) <= MAX_NAME_LENGTH:
            return text
        case {"id": int(number) | float(number)} if -(2**63) <= number < 2**64:  # orjson's limits
            return number
    return None


def _signature(key: bytes, node: str, command: str, body: bytes) -> str:
    return hmac.new(key, f"{node}\n{command}\n".encode() + body, "sha256").hexdigest()
