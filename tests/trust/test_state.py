import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.kernels.trust.state import (
    QUARANTINE,
    QUARANTINED,
    TRUSTED,
    VOUCH,
)
from iobt_edge.protocol import Decision
from iobt_edge.trust.state import TRANSITIONS


def test_only_an_operator_takes_a_sensor_from_quarantine_straight_to_trust():
    assert TRUSTED not in TRANSITIONS[QUARANTINED, :QUARANTINE]
    assert TRANSITIONS[QUARANTINED, VOUCH] == TRUSTED


@pytest.mark.parametrize(
    ("decision", "state"),
    [
        (Decision.QUARANTINE, "quarantined"),
        (Decision.PIN, "trusted"),
        (Decision.RELEASE, "trusted"),
    ],
)
def test_a_decision_on_an_absent_sensor_holds_when_it_returns(decision, state):
    engine, readings = Engine(), np.random.default_rng(0).random((90, 2))
    readings[10:60, 0] = np.nan
    engine.feed(["a", "b"], range(50), readings[:50])
    assert engine.decide("a", decision, "", 50).state == "absent"
    engine.feed(["a", "b"], range(50, 61), readings[50:61])
    change, held_by = engine.sensors()[0]
    assert (change.state, change.time) == (state, 60)
    assert held_by == (None if decision is Decision.RELEASE else decision)
