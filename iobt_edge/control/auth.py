"""Decides whether a request may run, and at what priority."""

from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from iobt_edge.control.keys import read_key
from iobt_edge.control.nonces import Nonces
from iobt_edge.control.requests import Request
from iobt_edge.control.schema import Command
from iobt_edge.protocol import Refusal

MAX_SEEN = 4096  # signatures of read-only requests that are remembered, to detect copies


class Priority(Enum):
    """Each priority has a queue, which is served before the queues below it."""

    CHANGE = auto()
    SIGNED = auto()  # read-only, but from a holder of the key, who may be asking for a nonce
    OPEN = auto()


class Authorizer:
    """Reads the key file for every signature, so that a rotated key takes effect at once."""

    def __init__(self, node: str, key_file: Path, nonces: Nonces, needs_signature: bool) -> None:
        self._node, self._key_file, self._nonces = node, key_file, nonces
        self._needs_signature = needs_signature
        self._seen: dict[str | None, None] = {}  # oldest first

    def admit(self, command: Command, request: Request) -> Priority:
        """Return the priority, or raise Refusal. Admitting a change spends its nonce."""
        if not command.changes:
            return Priority.SIGNED if self._is_newly_signed(command, request) else Priority.OPEN
        if self._needs_signature:
            self._check_signature(command, request)
        if request.nonce is None:
            advice = "use `iobt-edge ctl`, or get one from request/nonce"
            message = f'{command.name} needs a "nonce", so that it runs only once: {advice}'
            raise Refusal("no_nonce", message)
        self._nonces.spend(request.nonce)
        return Priority.CHANGE

    def _check_signature(self, command: Command, request: Request) -> None:
        if request.signature is None:
            raise Refusal(
                "unsigned",
                f"{command.name} must be signed: use `iobt-edge ctl {command.name}` on the "
                'gateway, or with --key-file. Other clients add a "nonce" from request/nonce and '
                'an HMAC-SHA256 "signature", as docs/security.md shows',
            )
        try:
            key = read_key(self._key_file)
        except Refusal:
            message = "the daemon has no usable key; run `iobt-edge ctl key rotate` beside it"
            raise Refusal("no_key", message) from None
        if not request.is_signed_with(key, self._node, command.name):
            why = f"the key is not {self._node}'s or has been rotated, or other bytes were signed"
            advice = "`iobt-edge ctl key export` on the gateway gives the key"
            raise Refusal("bad_signature", f"the signature is wrong: {why}. {advice}")

    def _is_newly_signed(self, command: Command, request: Request) -> bool:
        """A read-only request has no nonce and can be replayed, so its signature counts once."""
        if request.signature is None or request.signature in self._seen:
            return False
        with suppress(Refusal):
            self._check_signature(command, request)
            self._seen[request.signature] = None
            if len(self._seen) > MAX_SEEN:
                del self._seen[next(iter(self._seen))]
            return True
        return False
