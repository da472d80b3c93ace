"""What alarms put on the event bus. Unlike the engine's events, these carry Unix times."""

from enum import StrEnum
from typing import Any, NamedTuple


class AlarmState(StrEnum):
    RAISED = "raised"  # it stays so while the prediction is unknown
    CLEAR = "clear"
    UNKNOWN = "unknown"  # it is not raised, and its condition cannot be checked


class AlarmChange(NamedTuple):
    """An alarm's `state`, `condition` or `reason` changed, or the daemon started.

    `since` equals `time` only if the state is new.
    """

    time: float
    name: str
    task: str
    state: AlarmState
    since: float  # when it entered this state
    condition: str  # in words
    prediction: str | float | None  # at `time`
    reason: str | None  # why the condition cannot be checked; None if it can

    def payload(self) -> dict[str, Any]:
        """In plain JSON types."""
        return self._asdict() | {"state": self.state.value, "known": self.reason is None}


class AlarmRemoved(NamedTuple):
    """An alarm has left the config."""

    time: float
    name: str
