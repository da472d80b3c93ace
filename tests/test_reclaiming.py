"""Silence and crowding take columns back, but lose nothing that was taught."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import SensorExpiry
from iobt_edge.journal import Erased, Examples, Masked
from iobt_edge.protocol import Decision, Label, Refusal, ReportingMode
from iobt_edge.settings import EngineSettings

ON_CHANGE = ReportingMode(max_silence=90_000)


class Site:
    def __init__(self, period, **settings):
        self.settings = EngineSettings(period=period, **settings)
        self.engine, self.time = Engine(self.settings, journal=True), 0.0
        self.events, self.journal, self.rng = [], [], np.random.default_rng(0)

    def run(self, frames, sensors="", teach=False):
        """The share of these frames that were predicted rightly."""
        right = 0
        for frame in range(frames):
            self.time += self.settings.period
            for sensor in sensors:
                self.engine.observe(sensor, {"x": frame % 2 + self.rng.normal(0, 0.01)}, self.time)
            self.events += self.engine.tick(self.time)
            right += self.engine.prediction().prediction == str(frame % 2)
            if teach:
                self.engine.label("default", Label(frame % 2), self.time)
        self.journal += self.engine.take_entries()
        return right / frames

    def restart(self, **settings):
        saved, self.settings = self.engine.save(), self.settings.model_copy(update=settings)
        examples = [entry for entry in self.journal if isinstance(entry, Examples)]
        self.engine = Engine(self.settings, journal=True)
        self.engine.restore(saved, lambda _: examples)

    def expired(self):
        return [event.sensor for event in self.events if isinstance(event, SensorExpiry)]

    def flood(self, names, per_frame):
        for number in range(names):
            self.engine.observe(f"id{number}", {"x": number}, mode=ON_CHANGE)
            if number % per_frame == 0:
                self.run(1, "a")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("period", "taught", "silent"), [(3600, 30, 32 * 24), (60, 8, 28 * 60)])
def test_sensors_that_expired_predict_again_when_they_return(period, taught, silent, restart):
    site = Site(period)
    site.run(taught, "ab", teach=True)
    site.run(silent)
    assert (site.expired(), site.engine.sensors()) == (["a", "b"], [])
    assert not any(isinstance(entry, Erased) for entry in site.journal)
    if restart:
        site.restart()
    assert site.run(20, "ab") >= 0.9


def test_a_month_with_a_window_loses_nothing_taught_without_one():
    site = Site(3600)
    site.run(30, "ab", teach=True)
    site.restart(window=7200)
    site.run(32 * 24, "ab")
    site.restart(window=None)
    assert site.run(20, "ab") >= 0.9


def test_a_flagged_sensor_that_expires_keeps_its_bad_readings_masked_and_teaches_again():
    site = Site(3600)
    site.run(30, "ab", teach=True)
    site.engine.decide("a", Decision.QUARANTINE, "", site.time)
    site.run(32 * 24, "b")
    (mask,) = (entry for entry in site.journal if isinstance(entry, Masked))
    assert (mask.sensor, mask.since, site.expired()) == ("a", 30, ["a"])
    site.run(30, "a", teach=True)
    assert site.run(20, "a") == 1


@pytest.mark.parametrize("per_frame", [1, 25])
def test_one_off_names_do_not_lock_out_a_new_sensor(per_frame):
    site = Site(1, max_sensors=64)
    site.run(30, "a", teach=True)
    site.flood(200, per_frame)
    site.run(30, "a", teach=True)
    site.run(30, "az")
    states = {change.sensor: change.state for change, _ in site.engine.sensors()}
    assert (states["a"], states["z"]) == ("trusted", "trusted")
    assert {f"id{number}" for number in range(100)} <= set(site.expired())
    assert set() < set(site.engine.passing_sensors()) <= states.keys() - {"a", "z"}


def test_a_flood_evicts_no_dormant_sensor_that_taught_much():
    site = Site(3600, max_sensors=16)
    site.run(30, "bc", teach=True)
    site.run(32 * 24, "a")
    site.flood(100, per_frame=1)
    assert site.run(20, "bc") >= 0.9


def test_sensors_that_keep_reporting_are_never_evicted():
    site = Site(1, max_sensors=3)
    site.run(5, "abc")
    with pytest.raises(Refusal, match="max_sensors is 3"):
        site.engine.observe("d", {"x": 1})


def test_a_lower_limit_refuses_new_features_with_its_reason():
    site = Site(1)
    site.run(5, "abc")
    site.engine.limit_features(2, "memory is short")
    site.run(5, "abc")
    with pytest.raises(Refusal, match="'d': memory is short"):
        site.engine.observe("d", {"x": 1})


def test_a_lower_limit_neither_evicts_nor_keeps_out_what_was_taught():
    site = Site(3600)
    site.run(30, "bcd", teach=True)
    site.run(32 * 24, "a")
    site.engine.limit_features(1, "memory is short")
    with pytest.raises(Refusal, match="memory is short"):
        site.engine.observe("e", {"x": 1})
    assert site.run(20, "bcd") >= 0.9
    site.engine.forget("b", site.time)
    for other in "cd":  # or their last readings would be held, and vote, for a few frames more
        site.engine.lose(other)
    site.engine.relearn("default", [e for e in site.journal if isinstance(e, Examples)])
    assert site.run(20, "b") >= 0.9
