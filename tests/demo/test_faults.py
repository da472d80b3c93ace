from itertools import islice
from statistics import fmean, pstdev

import pytest

from iobt_edge.demo.faults import DRIFT_MOMENTS, SIZE, Fault, Faults
from iobt_edge.demo.site import simulate, spreads

ERROR = SIZE * spreads("outlet_pressure")["bar"]


def play(fault):
    """The true readings before the fault and during it, and those sent during it."""
    faults, moments = Faults(), [moment.readings for moment in islice(simulate(), 401)]
    for readings in moments[:200]:
        assert faults.spoil(readings) == readings
    faults.set("outlet_pressure", fault)
    sent = [faults.spoil(readings).get("outlet_pressure") for readings in moments[200:400]]
    faults.set("outlet_pressure", None)
    assert faults.spoil(moments[400]) == moments[400]
    true = [readings["outlet_pressure"]["bar"] for readings in moments]
    return true[:200], true[200:400], [channels["bar"] for channels in sent if channels]


def errors(fault):
    _, true, sent = play(fault)
    return [lie - truth for lie, truth in zip(sent, true, strict=True)]


def test_a_sensor_goes_sticks_or_replays_its_past_until_it_is_mended():
    assert play(Fault.GONE)[2] == []
    before, _, sent = play(Fault.STUCK)
    assert set(sent) == {before[-1]}
    before, _, sent = play(Fault.REPLAY)
    assert sent == before


def test_offset_is_steady_drift_grows_and_noise_has_no_lean():
    assert errors(Fault.OFFSET) == pytest.approx([ERROR] * 200)
    drift = errors(Fault.DRIFT)
    assert drift == sorted(drift)
    assert drift[DRIFT_MOMENTS - 1] == pytest.approx(ERROR)
    noise = errors(Fault.NOISE)
    assert (fmean(noise), pstdev(noise)) == pytest.approx((0, ERROR), abs=ERROR / 4)
