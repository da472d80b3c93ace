"""Sensors that report on change, leave a will, are switched off, or come and go."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Prediction, SensorChange, SensorExpiry
from iobt_edge.protocol import Label, Refusal, ReportingMode
from iobt_edge.settings import EngineSettings

ON_CHANGE = ReportingMode(max_silence=1000)


class Site:
    def __init__(self, **settings):
        self.settings = EngineSettings(**settings)
        self.engine, self.time, self.events = Engine(self.settings), 0.0, []
        self.rng = np.random.default_rng(0)

    def run(self, frames, outage=False, **steady):
        for _ in range(frames):
            for name, value in steady.items():
                self.engine.observe(name, {"x": value + self.rng.normal(0, 0.01)})
            self.time += self.settings.period
            self.events += self.engine.tick(self.time, outage)
        return next(event for event in reversed(self.events) if isinstance(event, Prediction))

    def label(self, value):
        self.engine.label("default", Label(value), self.time)

    def states(self, sensor):
        changes = [event for event in self.events if isinstance(event, SensorChange)]
        return [change.state for change in changes if change.sensor == sensor]

    def expired(self):
        return [event.sensor for event in self.events if isinstance(event, SensorExpiry)]


@pytest.fixture
def door():
    site = Site()
    for value, name in (5, "shut"), (50, "open"):
        site.engine.observe("door", {"gap": value}, mode=ON_CHANGE)
        site.run(3)
        site.label(name)
    return site


def test_an_on_change_sensor_is_believed_until_its_max_silence(door):
    assert door.run(990).prediction == "open"
    door.engine.observe("door", {}, mode=ON_CHANGE)
    assert door.run(990).prediction == "open"
    assert door.run(20).prediction is None
    assert door.states("door") == ["trusted", "absent"]


def test_a_constant_value_from_an_on_change_sensor_costs_no_trust(door):
    for value in [*np.random.default_rng(0).uniform(5, 50, 100), *[20] * 200]:
        door.engine.observe("door", {"gap": value}, mode=ON_CHANGE)
        door.run(1, a=1, b=2)
    assert door.states("door") == ["trusted"]


def test_a_last_will_takes_effect_in_the_next_frame_and_voids_what_was_held(door):
    door.engine.lose("door")
    door.engine.lose("nobody")
    line = door.run(1)
    assert (line.prediction, line.distrusted) == (None, ("door",))
    door.engine.observe("door", {"battery": 90}, mode=ON_CHANGE)
    assert door.run(5).prediction is None
    door.engine.observe("door", {"gap": 5}, mode=ON_CHANGE)
    assert door.run(2).prediction == "shut"


def test_an_on_change_sensor_serves_its_probation_without_having_to_report(door):
    for _ in range(2):
        door.engine.lose("door")
        door.run(1)
        door.engine.observe("door", {"gap": 5}, mode=ON_CHANGE)
        door.run(40)
    assert door.states("door")[-3:] == ["absent", "probation", "trusted"]


def test_the_sites_window_does_not_blur_a_switch():
    site = Site(window=5)
    for value in 1, 0:
        site.engine.observe("door", {"open": value}, site.time, ON_CHANGE)
        site.run(1)
        site.label(value)
    assert site.engine.selection("default").members[0].features == ("door.open",)


def test_a_missing_reading_voids_what_an_on_change_sensor_held(door):
    door.engine.observe("door", {"gap": np.nan, "tilt": 1}, mode=ON_CHANGE)
    line = door.run(1)
    assert (line.prediction, line.distrusted) == (None, ())


def test_a_sensor_that_is_off_is_ignored_and_raises_no_alarm():
    site = Site(sensors={"spare%2E1": {"off": True}})
    site.run(30, a=1, **{"spare.1": 1})
    assert site.run(100, a=1).distrusted == ()
    assert site.states("spare%2E1") == ["off"]


def test_names_that_come_and_go_expire_and_leave_room():
    site = Site(period=60, max_sensors=8)
    for number in range(40):
        site.engine.observe(
            f"phone{number}", dict.fromkeys("xyz"[: 1 + number % 3], number) | {"n": np.nan}
        )
        site.run(20, a=number % 2, b=number % 2)
        site.label(number % 2)
    assert len(site.expired()) > 30
    assert not {"a", "b"} & set(site.expired())
    assert [site.run(1, a=value, b=value).prediction for value in (0, 1)] == ["0", "1"]


def test_a_sensor_that_takes_an_expired_ones_place_inherits_nothing():
    site = Site(period=3600, max_sensors=2)
    for number in range(40):
        site.run(1, old=number % 2, clock=7)
        site.label(number % 2)
    site.run(29 * 24, clock=7)
    site.run(10 * 24, outage=True)
    with pytest.raises(Refusal, match="max_sensors"):
        site.engine.observe("new", {"x": 0})
    site.run(2 * 24, clock=7)
    assert site.expired() == ["old"]
    assert site.run(100, new=1, clock=7).distrusted == ()
    assert site.states("new") == ["probation", "trusted"]
    assert "new.x" not in site.engine.selection("default").relevance
