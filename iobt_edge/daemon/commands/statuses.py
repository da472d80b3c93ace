"""What `ctl sensors` and the page say of a sensor now."""

from collections.abc import Container
from dataclasses import replace

from iobt_edge.events import SensorChange, SensorStatus
from iobt_edge.protocol import State

NO_VALUE = "no current reading; waiting for it to report"


def current_change(status: SensorStatus, without_values: Container[str]) -> SensorChange:
    """Its latest change. After a restart or in an outage, a trusted sensor may have no value."""
    change = status.change
    if change.state is State.TRUSTED and not status.decision and change.sensor in without_values:
        return replace(change, reason=NO_VALUE)
    return change
