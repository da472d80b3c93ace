from types import SimpleNamespace

import pytest

from iobt_edge.planning.comparison import Score
from iobt_edge.planning.report.study import Study


def option(sensors, value, spread):
    score = Score(value, [value - spread, value - spread, value, value + spread, value + spread])
    return SimpleNamespace(sensors=sensors, result=SimpleNamespace(score=score))


@pytest.mark.parametrize(("spread", "fewer"), [(0.0, None), (0.04, 4), (0.2, 2)])
def test_the_fewest_sensors_within_the_plans_spread_are_found(spread, fewer):
    options = [option(2, 0.8, spread), option(4, 0.92, spread), option(8, 0.95, spread)]
    found = Study(options, [], options[-1], [], [], []).fewer_sensors
    assert (found and found.sensors) == fewer
