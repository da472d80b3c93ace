"""Each sensor's state, frame by frame."""

import numpy as np

from iobt_edge.events import SensorChange
from iobt_edge.kernels import Indices, Mask, Reals, widened
from iobt_edge.protocol import State
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.liveness import Sensed
from iobt_edge.sensing.supply import Supply

PROBATION_READINGS = 16

_UNHEARD, _PROBATION, _TRUSTED, _ABSENT = range(4)
_REPORTS = {
    _PROBATION: (State.PROBATION, 0.5, "new"),
    _TRUSTED: (State.TRUSTED, 1.0, "reporting steadily"),
    _ABSENT: (State.ABSENT, 0.0, "silent for well past its usual interval"),
}


class Roster:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._readings: Indices = np.empty(0, np.int64)
        self._states: Indices = np.empty(0, np.int64)
        self.supply = Supply.empty()

    def review(
        self, times: Reals, sensed: Sensed, outage: Mask, owners: Indices
    ) -> tuple[list[Supply], list[SensorChange]]:
        """What tasks can draw on in each frame, and the changes of state behind that."""
        names = self._catalogue.sensors
        readings = widened(self._readings, len(names), 0) + np.cumsum(sensed.reported, axis=0)
        self._readings = readings[-1]
        states = np.where(readings >= PROBATION_READINGS, _TRUSTED, _PROBATION)
        states = np.where(sensed.alive, states, _ABSENT * (readings > 0))
        self._states = widened(self._states, len(names), _UNHEARD)
        present = ~np.isnan(sensed.values)

        supplies, changes = [], []
        for frame, time in enumerate(times.tolist()):
            now = states[frame]
            moved = now.tobytes() != self._states.tobytes()
            if moved:
                changes += [
                    SensorChange(time, names[sensor], *_REPORTS[now[sensor]])
                    for sensor in np.flatnonzero(now != self._states)
                ]
                self._states = now
            usable = present[frame]
            if moved or (not outage[frame] and usable.tobytes() != self.supply.usable.tobytes()):
                distrusted = tuple(names[sensor] for sensor in np.flatnonzero(now == _ABSENT))
                trusted = usable & (now == _TRUSTED)[owners]
                self.supply = Supply(usable.copy(), trusted, owners, distrusted)
            supplies.append(self.supply)
        return supplies, changes
