from itertools import islice

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from iobt_edge.demo.site import SENSORS, Condition, simulate

STEPS = list(islice(simulate(seed=1), 1000))
CONDITIONS = [step.condition for step in STEPS]


def table(*sensors):
    return np.array([[v for s in sensors for v in m.readings[s].values()] for m in STEPS])


def accuracy(*sensors):
    readings = table(*sensors)
    forest = ExtraTreesClassifier(20, random_state=0).fit(readings[:500], CONDITIONS[:500])
    return forest.score(readings[500:], CONDITIONS[500:])


def test_the_seed_decides_every_reading():
    assert list(islice(simulate(seed=1), 1000)) == STEPS
    assert next(simulate(seed=2)) != STEPS[0]


def test_every_condition_has_its_share():
    assert all(200 < CONDITIONS.count(condition) < 300 for condition in Condition)


@pytest.mark.parametrize("lost", SENSORS)
def test_the_others_can_stand_in_for_any_one_sensor(lost):
    assert accuracy(*(sensor for sensor in SENSORS if sensor != lost)) > 0.93


def test_the_weather_says_nothing_about_the_pump():
    assert accuracy("weather") < 0.4


def test_sensors_that_share_a_cause_agree():
    amps, kilowatts = table("drive")[:, 1], table("power_meter")[:, 0]
    assert 0.9 < np.corrcoef(amps, kilowatts)[0, 1] < 0.999
