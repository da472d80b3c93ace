"""When frames close, and when to try the broker again."""

import math
import random

FIRST_RETRY = 0.25  # seconds
LAST_RETRY = 10.0


def next_beat(beat: int, elapsed: float, period: float) -> int:
    """The beat to close a frame on, after closing one for `beat` at `elapsed` seconds.

    Beat n is due at n periods, so lateness never adds up. Beats missed in a stall are skipped,
    as is one due in under half a period: frames in a burst would all hold the same readings.
    """
    return max(beat + 1, math.ceil(elapsed / period + 0.5))


class Backoff:
    """Waits that double up to a limit, with jitter so that gateways do not all return at once."""

    def __init__(self) -> None:
        self._ceiling = FIRST_RETRY

    def after(self, lasted: float) -> float:
        """Seconds to wait after a connection that was online for `lasted` seconds.

        Only a lasting connection starts the waits afresh, so two daemons that share a node name
        and keep displacing each other do it slowly.
        """
        if lasted > 2 * LAST_RETRY:
            self._ceiling = FIRST_RETRY
        wait = random.uniform(self._ceiling / 2, self._ceiling)
        self._ceiling = min(2 * self._ceiling, LAST_RETRY)
        return wait
