"""Virtual sensors, contexts and budgets."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.journal import Examples
from iobt_edge.protocol import Label, Refusal, ReportingMode
from iobt_edge.settings import EngineSettings, TaskSettings
from tests.support.recordings import classes_in_runs, engine_with, play, taught_until, telling


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class TestVirtualSensor:
    def site(self, rng):
        flow = 10 + 3 * np.sin(np.arange(2500) / 9) + rng.standard_normal(2500)
        columns = {"meter.flow": flow.copy(), "meter.twin": 2 * flow}
        return flow, columns | {name: telling(rng, flow, 0.3) for name in "abcd"}

    def error(self, outcome, flow, start):
        return np.abs(
            [line.prediction for line in outcome.predictions[start:]] - flow[start:]
        ).mean()

    def test_takes_over_when_its_reference_is_gone_and_never_uses_it(self, rng):
        flow, columns = self.site(rng)
        present = play(columns, [None] * 2500, label_from="meter.flow")
        assert present.sensors_used == set("abcd")
        assert "meter" not in present.selection.unneeded
        columns["meter.flow"][1500:] = columns["meter.twin"][1500:] = np.nan
        outcome = play(columns, [None] * 2500, label_from="meter.flow")
        assert outcome.predictions[-1].distrusted == ("meter",)
        assert self.error(outcome, flow, 1500) < 0.2

    def test_unlearns_what_its_reference_taught_after_it_began_to_lie(self, rng):
        flow, columns = self.site(rng)
        columns["meter.flow"][1500:] += 15
        outcome = play(columns, [None] * 2500, label_from="meter.flow")
        assert outcome.quarantined == {"meter"}
        assert self.error(outcome, flow, 1700) < 0.2

    def test_can_stand_in_for_a_switch(self, rng):
        truth = classes_in_runs(rng, 900, count=2)
        columns = {"door": np.where(np.arange(900) < 600, truth, np.nan)}
        columns |= {name: telling(rng, truth, 0.1) for name in "ab"}
        outcome = play(columns, [None] * 900, label_from="door", kind="classification")
        assert outcome.accuracy(truth, slice(600, None)) == 1

    def test_a_sleeping_reference_teaches_only_when_it_speaks(self, rng):
        engine, errors = engine_with(label_from="probe.x"), []
        for time in range(3000):
            level = 5 * np.sin(time / 17)
            if time % 30 == 0:
                engine.observe("probe", {"x": level}, mode=ReportingMode(max_silence=1000))
            for name in "ab":
                engine.observe(name, {"x": level + 0.05 * rng.standard_normal()})
            (line,) = (event for event in engine.tick(time) if isinstance(event, Prediction))
            errors += [abs(line.prediction - level)] if time > 2500 else []
        assert np.mean(errors) < 0.3

    def test_says_so_when_its_reference_has_no_such_channel(self, rng):
        outcome = play(self.site(rng)[1], [None] * 2500, label_from="meter.flwo")
        assert outcome.predictions[-1].reason.endswith("offers only: flow, twin")

    def test_a_channel_with_a_window_stands_for_its_mean(self):
        engine = Engine(EngineSettings(window=2, tasks={"default": {"label_from": "ref.x"}}))
        for time in range(5):
            engine.observe("ref", {"x": 7}, time)
            engine.observe("a", {"x": 1}, time)
            events = engine.tick(time)
        assert [e.prediction for e in events if isinstance(e, Prediction)] == [7]

    def test_refuses_other_labels(self):
        with pytest.raises(Refusal, match=r"takes its labels from meter\.flow"):
            engine_with(label_from="meter.flow").label("default", Label(1), 0)


class TestContexts:
    """Light tells whether the room is busy by day, and sound by night. Otherwise each lies."""

    def live(self, engine, rng, context, times, teach):
        engine.set_context("default", context)
        right = []
        for time in times:
            busy = int(rng.integers(2))
            light, sound = (busy, 1 - busy) if context.lower() == "day" else (1 - busy, busy)
            engine.observe("light", {"x": light + 0.1 * rng.standard_normal()})
            engine.observe("sound", {"x": sound + 0.1 * rng.standard_normal()})
            (line,) = (event for event in engine.tick(time) if isinstance(event, Prediction))
            right.append(line.prediction == str(busy))
            if teach:
                engine.label("default", Label(busy), time)
        return np.mean(right)

    def test_each_keeps_its_own_members(self, rng):
        engine = engine_with(context="site/mode", contexts=("day", "night"))
        self.live(engine, rng, "day", range(100), teach=True)
        self.live(engine, rng, "night", range(100, 200), teach=True)
        assert self.live(engine, rng, "Day", range(200, 250), teach=False) == 1
        assert engine.selection("default").context == "day"
        assert self.live(engine, rng, "night", range(250, 300), teach=False) == 1

    def test_one_that_was_never_taught_falls_back_on_all_labels(self, rng):
        engine = engine_with(context="site/mode", contexts=("day", "night"))
        self.live(engine, rng, "day", range(100), teach=True)
        assert self.live(engine, rng, "night", range(100, 120), teach=False) == 0
        assert engine.selection("default").context is None

    def test_an_unknown_value_is_refused(self):
        with pytest.raises(Refusal, match="'dusk' is not among"):
            engine_with(context="site/mode", contexts=("day",)).set_context("default", "dusk")


class TestBudgets:
    def test_members_keep_within_a_budget_of_sensors(self, rng):
        truth = classes_in_runs(rng, 1500)
        columns = {f"s{number}": telling(rng, truth, 0.15 + 0.1 * number) for number in range(12)}
        outcome = play(columns, taught_until(truth, 1000), budget_sensors=3)
        selection = outcome.selection
        assert outcome.sensors_used == {"s0", "s1", "s2"}
        assert selection.tolerates == 1
        assert selection.reserve
        assert selection.unneeded
        assert len({*selection.reserve, *selection.unneeded}) == 9

    def test_a_budget_of_bytes_passes_over_a_costly_sensor_and_says_what_is_saved(self, rng):
        engine = Engine(EngineSettings(tasks={"default": TaskSettings(budget_bytes=250)}))
        sizes = {"camera": 5000, "a": 100, "b": 100, "idle": 70}
        for time, truth in enumerate(classes_in_runs(rng, 600).tolist()):
            for name, size in sizes.items():
                reading = (
                    truth * (name != "idle") + (0.1 if size > 100 else 0.3) * rng.standard_normal()
                )
                engine.observe(name, {"x": reading}, size=size)
            engine.tick(time)
            engine.label("default", Label(truth), time)
        selection = engine.selection("default")
        assert {sensor for member in selection.members for sensor in member.sensors} == {"a", "b"}
        assert (selection.reserve, selection.unneeded) == (("camera",), ("idle",))
        assert selection.traffic_saved == pytest.approx(70, rel=0.02)


def test_a_sensor_that_came_after_the_labels_is_not_called_unneeded(rng):
    truth = classes_in_runs(rng, 900)
    columns = {f"{name}.x": telling(rng, truth, 0.3) for name in "abc"}
    columns["late.x"] = np.where(np.arange(900) < 600, np.nan, truth)
    selection = play(columns, taught_until(truth, 500)).selection
    assert "late" in selection.reserve


def test_labels_from_a_faulty_source_stay_dropped_if_it_is_rebuilt_while_a_job_is_out():
    settings = EngineSettings(tasks={"default": TaskSettings(label_from="a.x")})
    engine, rng = Engine(settings, background=True, journal=True), np.random.default_rng(0)
    values = rng.random((1200, 1)) + rng.normal(0, 0.02, (1200, 4))
    values[1000:, 0] += 3
    features = ["a.x", "b.x", "c.x", "d.x"]
    engine.feed(features, range(900), values[:900])
    assert engine.take_jobs()
    engine.feed(features, range(900, 1200), values[900:])
    examples = [entry for entry in engine.take_entries() if isinstance(entry, Examples)]
    assert max(max(entry.examples["label"]) for entry in examples) > 3
    engine.relearn("default", examples)
    assert np.nanmax(engine.task("default").memories()[0].targets) < 2
    (contradicted,) = engine.take_entries()
    assert max(contradicted.kept) < 1001
