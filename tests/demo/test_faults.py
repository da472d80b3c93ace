from itertools import islice
from statistics import fmean, pstdev

import pytest

from iobt_edge.demo.faults import DRIFT_STEPS, ERROR_SIZE, FaultInjector, FaultKind
from iobt_edge.demo.site import simulate, standard_deviations

ERROR = ERROR_SIZE * standard_deviations("outlet_pressure")["bar"]


def play(fault):
    """The true readings before the fault and during it, and those sent during it."""
    faults, steps = FaultInjector(), [step.readings for step in islice(simulate(), 401)]
    for readings in steps[:200]:
        assert faults.apply(readings) == readings
    faults.set("outlet_pressure", fault)
    sent = [faults.apply(readings).get("outlet_pressure") for readings in steps[200:400]]
    faults.set("outlet_pressure", None)
    assert faults.apply(steps[400]) == steps[400]
    true = [readings["outlet_pressure"]["bar"] for readings in steps]
    return true[:200], true[200:400], [channels["bar"] for channels in sent if channels]


def errors(fault):
    _, true, sent = play(fault)
    return [wrong - truth for wrong, truth in zip(sent, true, strict=True)]


def test_a_sensor_goes_sticks_or_replays_its_past_until_it_is_repaired():
    assert play(FaultKind.GONE)[2] == []
    before, _, sent = play(FaultKind.STUCK)
    assert set(sent) == {before[-1]}
    before, _, sent = play(FaultKind.REPLAY)
    assert sent == before


def test_offset_is_steady_drift_grows_and_noise_has_zero_mean():
    assert errors(FaultKind.OFFSET) == pytest.approx([ERROR] * 200)
    drift = errors(FaultKind.DRIFT)
    assert drift == sorted(drift)
    assert drift[DRIFT_STEPS - 1] == pytest.approx(ERROR)
    noise = errors(FaultKind.NOISE)
    assert (fmean(noise), pstdev(noise)) == pytest.approx((0, ERROR), abs=ERROR / 4)
