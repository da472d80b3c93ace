"""Follows a task's predicted class, to say since when it has held and when it changes."""

import math
from collections.abc import Container
from typing import NamedTuple

# The first answers after a silence have no earlier votes to steady them, and may come from only
# the sensors that were first to report. So a change counts only from this frame on.
SETTLING_FRAMES = 3


class ClassRun(NamedTuple):
    """A stretch of time in which one class is predicted. A silence does not end it."""

    name: str
    since: float


class Transition(NamedTuple):
    ended: ClassRun
    begun: ClassRun


class ChangeTracker:
    """Finds each change once.

    It goes by the names of classes, so it outlasts members, contexts and a rebuild from the
    journal. The first class is no change, since what came before it is not known.
    """

    def __init__(self, period: float) -> None:
        self.since: float | None = None  # when the latest frame's class began
        self._period = period
        self._reported: ClassRun | None = None
        self._latest: ClassRun | None = None  # differs from that only while settling
        self._silent = True  # the last frame had no prediction
        self._settling = 0  # frames with a prediction still to come, up to the first that counts

    def start_again(self, classes: Container[str]) -> None:
        """The task was rebuilt. A class that it no longer has ends without a change."""
        self._silent = True
        if not self._reported or self._reported.name not in classes:
            self._reported = self._latest = None

    def follow(self, name: str | None, time: float, hold: float | None) -> Transition | None:
        """Take a frame's class. Returns the change, if one counts now. `hold` is the setting."""
        if self._reported and self._reported.name == name and not (self._silent or self._settling):
            return None
        if name is None:
            self._silent, self.since = True, None
            return None
        # Settling is not prolonged, or frequent silences would hold a change back for ever.
        if self._silent and not self._settling:
            self._settling = SETTLING_FRAMES + math.ceil((hold or 0) / self._period)
        run = self._latest = self._run_of(name, time)
        self._silent, self.since = False, run.since
        if self._settling:
            self._settling -= 1
        if self._settling or run is self._reported:
            return None
        ended, self._reported = self._reported, run
        return ended and Transition(ended, run)

    def _run_of(self, name: str, time: float) -> ClassRun:
        """The run that a frame of this class continues, or else begins."""
        if self._reported and self._reported.name == name:
            return self._reported
        return self._latest if self._latest and self._latest.name == name else ClassRun(name, time)
