"""Single-use, short-lived nonces, which stop a signed command from being replayed."""

import hmac
import re
import secrets
import time
from collections.abc import Callable

from iobt_edge.protocol import Refusal

LIFETIME = 30  # seconds
MAX_SPENT = 4096  # spent nonces that are remembered

_NONCE = re.compile(r"([0-9a-f]{16})[0-9a-f]{32}")


class Nonces:
    """A nonce is its time of issue and an HMAC of that time, under a secret made at each start.

    Only spent nonces are stored, so a flood of requests for new ones cannot evict any.
    """

    def __init__(self, clock: Callable[[], int] = time.monotonic_ns) -> None:
        self._clock = clock
        self._secret = secrets.token_bytes(32)
        self._latest = 0
        self._spent: dict[int, None] = {}  # times of issue, in the order they were spent
        self._floor = 0  # nonces issued up to this time are refused: they may have been spent

    def issue(self) -> str:
        self._latest = max(self._clock(), self._latest + 1)
        return self._sign(self._latest)

    def spend(self, nonce: str) -> None:
        parts = _NONCE.fullmatch(nonce)
        if not (parts and hmac.compare_digest(nonce, self._sign(issued := int(parts[1], 16)))):
            message = "the nonce is not from this run of this daemon; get a new one"
            raise Refusal("unknown_nonce", message)
        if issued in self._spent:
            raise Refusal("replayed", "the nonce has been used, so this request was not run again")
        if issued <= self._floor or self._clock() - issued > LIFETIME * 10**9:
            raise Refusal("expired", f"the nonce has expired: it lasts {LIFETIME} s; get a new one")
        self._spent[issued] = None
        if len(self._spent) > MAX_SPENT:
            oldest = next(iter(self._spent))
            del self._spent[oldest]
            self._floor = max(self._floor, oldest)

    def _sign(self, issued: int) -> str:
        stamp = f"{issued:016x}"
        return stamp + hmac.new(self._secret, stamp.encode(), "sha256").hexdigest()[:32]
