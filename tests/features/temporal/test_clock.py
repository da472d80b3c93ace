"""The time of day and the weekday, and the built-in sensor that has them."""

from datetime import UTC, datetime

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import SensorChange
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import EngineSettings
from tests.support.features import features_now, rows_of
from tests.support.recordings import play, taught_until

FRIDAY_EVENING = datetime(2024, 3, 1, 18, 30, tzinfo=UTC).timestamp()


class Site:
    def __init__(self, **settings):
        self.offset = FRIDAY_EVENING
        self.engine = Engine(
            EngineSettings(**settings), journal=True, local_time=lambda times: times + self.offset
        )

    def frame(self, time):
        self.engine.observe("lamp", {"on": time})
        return self.engine.tick(time)


def clock_of(row):
    return row.get("@clock.time_of_day"), row.get("@clock.weekday")


def test_the_clock_gives_local_hours_and_days_from_monday():
    (site := Site()).frame(0)
    assert clock_of(features_now(site.engine, 0)) == (18.5, 4)
    site.engine.observe("lamp", {"on": 1})
    assert clock_of(features_now(site.engine, 6 * 3600)) == (0.5, 5)


def test_a_late_label_gets_what_the_clock_said_in_its_frame():
    site = Site()
    for time, offset in enumerate([np.nan, FRIDAY_EVENING - 1, FRIDAY_EVENING + 3598]):
        site.offset = offset
        site.frame(time)
    site.engine.label("default", Label("on", start=0, end=2), 2)
    clocks = list(map(clock_of, rows_of(site.engine.take_entries())))
    assert clocks == [(None, None), (18.5, 4), (19.5, 4)]


def test_the_clock_alone_teaches_nothing():
    engine = Site().engine
    engine.label("default", Label("on", duration=10), 0)
    engine.tick(1)
    assert not rows_of(engine.take_entries())
    assert not engine.task("default").class_sizes().any()


def test_no_sensor_can_take_its_name_and_it_takes_no_room():
    site = Site(max_sensors=1, max_features=1)
    with pytest.raises(Refusal) as refusal:
        site.engine.observe("@clock", {"time_of_day": 1})
    assert refusal.value.cause == "bad_name"
    site.frame(0)
    with pytest.raises(Refusal, match="no sensor"):
        site.engine.forget("@clock", 0)
    assert site.engine.channels("lamp") == {"on"}


@pytest.mark.parametrize("has_clock", [True, False])
def test_stored_times_of_day_come_back_to_an_engine_that_has_a_clock(has_clock):
    (site := Site()).frame(0)
    site.engine.label("default", Label("on"), 0)
    successor = Site().engine if has_clock else Engine()
    successor.restore(site.engine.save(), lambda _: site.engine.take_entries())
    (values,) = successor.task("default").memories()[0].examples().frames.values
    assert (18.5 in values) == has_clock


def test_members_use_it_but_it_is_never_named_as_a_sensor():
    rng, times = np.random.default_rng(0), 1800.0 * np.arange(48 * 35)
    truth = ((times + FRIDAY_EVENING) % 86_400 < 30_000).astype(int)
    columns = {name: rng.normal(size=len(times)) for name in "ab"}
    engine = Site(period=1800).engine
    outcome = play(columns, taught_until(truth, 48 * 30), times=times, engine=engine)
    assert outcome.accuracy(truth, slice(48 * 30, None)) > 0.9

    selection = outcome.selection
    named = {*outcome.sensors_used, *selection.reserve, *selection.unneeded}
    named |= {change.sensor for change in outcome.of(SensorChange)}
    named |= {sensor for line in outcome.predictions for sensor in line.distrusted}
    named |= {*engine.passing_sensors(), *engine.sensors_without_values()}
    named |= {*engine.reporting_modes(), *engine.task("default").costs().without}
    assert named == {"a", "b"}
    assert selection.tolerates <= 1
