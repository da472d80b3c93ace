"""The local time of a recording's rows."""

import math
from datetime import UTC, datetime

import numpy as np

from iobt_edge.control.upload import MIN_UNIX_TIME
from iobt_edge.features.temporal.clock import LocalTime
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.kernels import Reals


def local_time_of(recording: Recording, system_zone: bool = False) -> LocalTime | None:
    """The time as it is written, and UTC for a Unix time. None if the rows have no times.

    With `system_zone`, a time that names an instant is put in this machine's zone, as a daemon here
    would. A date without an offset is always taken as local already.
    """

    def local_time(time: float) -> float:
        if not isinstance(moment := recording.as_written(time), datetime):
            if time < MIN_UNIX_TIME:
                return math.nan
            moment = datetime.fromtimestamp(time, UTC)
        if system_zone and moment.tzinfo:
            moment = moment.astimezone()
        return moment.replace(tzinfo=UTC).timestamp()

    def local_times(times: Reals) -> Reals:
        if recording.is_wall_clock:
            return times
        if recording.has_numeric_times and not system_zone:
            return np.where(times < MIN_UNIX_TIME, math.nan, times)
        return np.array([local_time(time) for time in times.tolist()])

    return local_times if recording.has_times else None
