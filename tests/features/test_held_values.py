"""Sensors that report on change, across restarts and outages; and channels that stop alone."""

from dataclasses import replace

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.journal import Examples
from iobt_edge.protocol import Label, ReportingMode

ON_CHANGE = ReportingMode(max_silence=1000)
SEPARATE = ReportingMode(max_silence=90_000, separate_channels=True)


class Home:
    """A door that has been taught as shut at 5, and open at 50. It is open now."""

    def __init__(self):
        self.engine, self.time, self.journal = Engine(journal=True), 0, []
        for gap, name in [(5, "shut"), (50, "open")] * 3:
            self.engine.observe("door", {"gap": gap}, mode=ON_CHANGE)
            self.run(2)
            self.engine.label("default", Label(name), self.time)

    def run(self, frames, outage=False):
        for _ in range(frames):
            self.time += 1
            self.engine.tick(self.time, outage)
        return self.engine.prediction()

    def restart(self, downtime=10, edit=lambda record: record):
        self.journal += [e for e in self.engine.take_entries() if isinstance(e, Examples)]
        saved, self.engine = self.engine.save(offset=1e9), Engine(journal=True)
        saved = replace(saved, sensors=[edit(record) for record in saved.sensors])
        self.engine.restore(saved, lambda _: self.journal, offset=-1e9)
        self.time += downtime

    def state(self, sensor="door"):
        return next(change.state for change, _ in self.engine.sensors() if change.sensor == sensor)

    def has(self, feature):
        self.engine.take_entries()
        self.engine.label("default", Label("open"), self.time)
        (entry,) = self.engine.take_entries()
        return not np.isnan(entry.values[0, entry.features.index(feature)])


@pytest.fixture
def home():
    return Home()


def test_a_saved_value_serves_after_a_restart(home):
    home.restart()
    assert (home.run(2).prediction, home.state()) == ("open", "trusted")


def test_a_retained_value_replaces_the_saved_one(home):
    home.restart()
    home.engine.observe_retained("door", {"gap": 5})
    assert home.run(2).prediction == "shut"


def test_a_retained_value_does_not_replace_a_live_one(home):
    home.engine.observe("door", {"gap": 5}, mode=ON_CHANGE)
    home.engine.observe_retained("door", {"gap": 50})
    assert home.run(2).prediction == "shut"


def test_neither_restarts_nor_retained_values_extend_a_life(home):
    for _ in range(3):
        assert home.run(300).prediction == "open"
        home.restart()
        home.engine.observe_retained("door", {"gap": 50})
    assert (home.run(110).prediction, home.state()) == (None, "absent")


@pytest.mark.parametrize("restart", [False, True])
def test_a_retained_value_revives_nothing(home, restart):
    home.engine.lose("door")
    home.run(1)
    if restart:
        home.restart()
    home.engine.observe_retained("door", {"gap": 5})
    home.engine.observe_retained("stranger", {"gap": 5})
    assert (home.run(5).prediction, home.state()) == (None, "absent")
    assert len(home.engine.sensors()) == 1


@pytest.mark.parametrize("retained", [False, True])
@pytest.mark.parametrize(
    "how", [{"downtime": 2000}, {"edit": lambda record: replace(record, held=None)}]
)
def test_with_no_usable_saved_value_it_is_absent_unless_one_is_retained(home, how, retained):
    home.restart(**how)
    assert home.run(3).prediction is None
    if retained:
        home.engine.observe_retained("door", {"gap": 5})
    expected = ("shut", "trusted") if retained else (None, "absent")
    assert (home.run(70).prediction, home.state()) == expected


def test_a_sensor_whose_only_value_is_void_is_absent_until_it_has_another(home):
    home.engine.observe("door", {"gap": np.nan}, mode=ON_CHANGE)
    assert (home.run(1).prediction, home.state()) == (None, "absent")
    home.engine.observe("door", {}, mode=ON_CHANGE)
    assert home.run(30).distrusted == ("door",)
    home.engine.observe("door", {"gap": 5}, mode=ON_CHANGE)
    assert (home.run(2).prediction, home.state()) == ("shut", "trusted")


def test_a_sensor_that_withdraws_its_value_is_not_said_to_be_silent(home):
    home.engine.observe("door", {"gap": np.nan}, mode=ON_CHANGE)
    home.run(1)
    ((change, _),) = home.engine.sensors()
    assert change.reason.startswith("it withdrew its last value")


def test_while_we_are_cut_off_a_prediction_from_held_values_says_so(home):
    before, during, after = home.run(3), home.run(5000, outage=True), home.run(1)
    assert before.prediction == during.prediction == "open"
    assert "cut off" not in f"{before.reason} {after.reason}"
    assert during.reason.startswith("cut off from the broker")
    assert during.confidence < after.confidence


def report_each_minute(home, values):
    for value in values:
        home.engine.observe("node", {"probe": value}, mode=SEPARATE)
        home.run(60)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("values", [np.arange(20.0), [21.5] * 7])
def test_a_regular_channel_that_stops_is_dropped_alone(home, values, restart):
    home.engine.observe("node", {"switch": 1}, mode=SEPARATE)
    report_each_minute(home, values)
    if restart:
        home.restart()
    home.run(120)
    assert home.has("node.probe")
    home.run(130)
    home.engine.observe_retained("node", {"probe": 3})
    home.run(1)
    assert (home.has("node.probe"), home.has("node.switch")) == (False, True)
    report_each_minute(home, [5])
    assert home.has("node.probe")


def test_a_switch_that_was_toggled_at_a_steady_pace_is_held(home):
    report_each_minute(home, [0, 1] * 20)  # as when someone teaches with it
    home.run(500)
    assert home.has("node.probe")


@pytest.mark.parametrize("seed", range(5))
def test_a_channel_that_reports_at_random_is_held(home, seed):
    for value, gap in enumerate(np.random.default_rng(seed).integers(2, 40, 30)):
        home.engine.observe("node", {"probe": value}, mode=SEPARATE)
        home.run(gap)
    home.run(500)
    assert home.has("node.probe")
