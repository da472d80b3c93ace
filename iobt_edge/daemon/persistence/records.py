"""Whether sensors' records have changed enough to be worth a write of their own."""

from collections.abc import Sequence

from iobt_edge.journal import HeldValues, SensorRecord

# Of a sensor's `max_silence`. A saved value lapses that long after the report that it was saved
# with, so one that the sensor keeps confirming is saved again before then.
RENEWAL = 1 / 2


def records_differ(saved: Sequence[SensorRecord], current: Sequence[SensorRecord]) -> bool:
    """A periodic sensor that only goes absent and returns is no reason to write."""
    old = {record.name: record for record in saved}
    if old.keys() != {record.name for record in current}:
        return True
    return any(_differs(old[record.name], record) for record in current)


def _differs(old: SensorRecord, new: SensorRecord) -> bool:
    if {*old.channels, *old.from_time} != {*new.channels, *new.from_time}:
        return True
    if not old.held or not new.held:
        return old.held != new.held
    is_renewed = _last_heard(new.held) - _last_heard(old.held) > RENEWAL * (new.max_silence or 0)
    return old.held.values != new.held.values or is_renewed


def _last_heard(held: HeldValues) -> float:
    return held.time - held.silence
