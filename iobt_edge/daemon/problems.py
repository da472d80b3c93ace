"""Which changes of a sensor deserve an alarm, and which are routine.

Suspicion by the other sensors is common on a healthy site, and only lowers a sensor's say in the
vote. A suspect with a confirmed fault is another matter: it would be in quarantine, were it not the
last sensor or set to `report_only`.
"""

from iobt_edge.events import SensorChange
from iobt_edge.protocol import State

PROBLEM_STATES = (State.QUARANTINED, State.ABSENT)  # worst first


def is_problem(change: SensorChange) -> bool:
    """Whether the sensor needs a visit."""
    return change.state in PROBLEM_STATES or change.confirmed


class RoutineChanges:
    """Picks out the changes that only begin or end a suspicion, and no problem."""

    def __init__(self) -> None:
        self._latest: dict[str, SensorChange] = {}

    def take(self, change: SensorChange) -> bool:
        """Take each change in turn, and say whether it is routine."""
        pair = self._latest.get(change.sensor, change), change
        self._latest[change.sensor] = change
        return any(each.state is State.SUSPECT for each in pair) and not any(map(is_problem, pair))

    def forget(self, sensor: str) -> None:
        self._latest.pop(sensor, None)
