import copy
import doctest
import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from iobt_edge.engine import Engine, warm_up
from iobt_edge.events import Forgetting, Prediction, Selection
from iobt_edge.protocol import Label
from iobt_edge.settings import EngineSettings, TaskSettings
from tests.support.recordings import (
    classes_in_runs,
    engine_with,
    play,
    taught_until,
    telling,
    wandering,
)

ROOT = Path(__file__).parent.parent


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def site(rng, truth):
    """One good sensor, three fair ones and one that tells nothing."""
    noises = {"best.x": 0.1, "b.x": 0.3, "c.x": 0.3, "d.x": 0.3}
    columns = {name: telling(rng, truth, noise) for name, noise in noises.items()}
    return columns | {"idle.x": rng.standard_normal(len(truth))}


class TestHealing:
    def test_a_lost_sensors_members_stop_at_once_and_regrow_without_labels(self, rng):
        truth = classes_in_runs(rng, 1500)
        columns = site(rng, truth)
        columns["best.x"][1000:] = np.nan
        outcome = play(columns, taught_until(truth, 800))
        lost = next(line.seq for line in outcome.predictions if line.distrusted)
        before, then, after = outcome.predictions[lost - 1 : lost + 2]
        assert then.distrusted == ("best",)
        assert before.members == after.members == 10
        assert 0 < then.members < 10
        assert "best" not in outcome.sensors_used
        assert outcome.accuracy(truth, slice(lost, None)) > 0.95

    def test_the_cost_of_a_loss_and_what_a_sensor_should_read_are_known(self, rng):
        truth = classes_in_runs(rng, 1501)
        engine = play(site(rng, truth), taught_until(truth, 1000)).engine
        score, without = engine.task("default").costs()
        assert score > 0.99
        assert min(without, key=without.get) == "best"
        assert 0.7 < without["best"] < score
        assert engine.latest_check().expected[0] == pytest.approx(truth[-1], abs=0.4)

    def test_a_sensor_that_returns_is_used_again(self, rng):
        truth = classes_in_runs(rng, 1200)
        columns = site(rng, truth)
        columns["best.x"][900:1100] = np.nan
        assert "best" in play(columns, taught_until(truth, 800)).sensors_used

    def test_one_dead_channel_of_a_live_sensor_is_healed_too(self, rng):
        truth = classes_in_runs(rng, 1000)
        columns = site(rng, truth) | {"best.other": telling(rng, truth, 0.3)}
        columns["best.x"][900:] = np.nan
        last = play(columns, taught_until(truth, 800)).predictions[-1]
        assert (last.members, last.distrusted) == (10, ())

    def test_a_better_sensor_that_joins_late_is_adopted(self, rng):
        truth = classes_in_runs(rng, 7000)
        columns = {name: telling(rng, truth, 2.5) for name in "abc"}
        columns["late"] = np.where(np.arange(7000) < 6000, np.nan, telling(rng, truth, 0.1))
        outcome = play(columns, taught_until(truth, 6500))
        assert outcome.accuracy(truth, slice(5000, 6000)) < 0.8
        assert outcome.accuracy(truth, slice(6500, None)) > 0.95

    def test_a_late_sensor_that_saw_one_class_does_not_silence_the_others(self, rng):
        truth = classes_in_runs(rng, 2000)
        truth[1000:1500] = 0
        columns = site(rng, truth)
        columns["late.x"] = np.where(np.arange(2000) < 1000, np.nan, telling(rng, truth, 0.1))
        assert play(columns, taught_until(truth, 1500)).accuracy(truth, slice(1500, None)) > 0.95


class TestSelection:
    @pytest.mark.parametrize("seed", range(3))
    def test_fifty_wandering_sensors_do_not_displace_three_relevant_ones(self, seed):
        rng = np.random.default_rng(seed)
        truth = classes_in_runs(rng, 4000, run=100)
        columns = {f"drifter{number}": wandering(rng, 4000) for number in range(50)}
        columns |= {name: telling(rng, truth, 0.4) for name in "abc"}
        outcome = play(columns, taught_until(truth, 3000))
        members = [set(member.sensors) for member in outcome.selection.members]
        assert sum(not member.isdisjoint("abc") for member in members) >= 9
        suspects = {
            s.change.sensor for s in outcome.engine.sensors() if s.change.state == "suspect"
        }
        assert (
            len({*outcome.selection.unneeded, *suspects} - {*"abc"}) >= 45
        )  # no suspect is judged
        assert outcome.accuracy(truth, slice(3000, None)) > 0.93

    def test_two_features_that_tell_nothing_alone_are_found_together(self, rng):
        columns = {f"s{number}": rng.standard_normal(3000) for number in range(20)}
        truth = 1 * ((columns["s7"] > 0) ^ (columns["s13"] > 0))
        assert play(columns, taught_until(truth, 2500)).accuracy(truth, slice(2500, None)) > 0.9

    @pytest.mark.parametrize("wanted", [1, 2, 3])
    def test_tolerates_what_is_asked_for(self, rng, wanted):
        truth = classes_in_runs(rng, 800)
        selection = play(site(rng, truth), truth.tolist(), tolerates=wanted).selection
        assert (selection.tolerates, selection.shortfall) == (wanted, None)
        assert selection.unneeded == ("idle",)
        assert next(iter(selection.relevance)) == "best.x"

    def test_says_so_when_too_few_sensors_are_useful(self, rng):
        truth = classes_in_runs(rng, 800)
        columns = {"only": telling(rng, truth, 0.1), "idle": rng.standard_normal(800)}
        outcome = play(columns, taught_until(truth, 600))
        assert outcome.selection.tolerates == 0
        assert outcome.selection.shortfall.startswith("tolerates 0 where 1 was asked for")
        assert outcome.accuracy(truth, slice(600, None)) > 0.98

    def test_useful_sensors_that_no_member_needs_are_the_reserve(self, rng):
        truth = classes_in_runs(rng, 800)
        outcome = play(site(rng, truth), truth.tolist(), members=2, sensors_per_member=1)
        assert len(outcome.sensors_used) == 2
        assert set(outcome.selection.reserve) <= {"b", "c", "d"} - outcome.sensors_used
        assert outcome.selection.reserve


class TestLearning:
    @pytest.mark.parametrize(("count", "run"), [(2, 1), (3, 1), (4, 25), (2, 125)])
    def test_accuracy_recovers_within_500_labels_of_two_classes_swapping_names(
        self, rng, count, run
    ):
        truth = np.arange(7500) // run % count
        columns = site(rng, truth)
        truth[6000:] = np.where(truth[6000:] < 2, 1 - truth[6000:], truth[6000:])
        outcome = play(columns, taught_until(truth, 6500))
        assert outcome.accuracy(truth, slice(6500, None)) > 0.95
        assert min(event.time for event in outcome.of(Forgetting)) > 6000

    def test_numbers_follow_a_change_of_unit(self, rng):
        truth = rng.standard_normal(6000)
        columns = site(rng, truth)
        truth[5000:] = 1.8 * truth[5000:] + 32
        outcome = play(columns, taught_until(truth, 5500), kind="regression")
        errors = [line.prediction for line in outcome.predictions[5500:]] - truth[5500:]
        assert np.abs(errors).mean() < 0.5

    def test_noisy_labels_and_a_slip_make_it_forget_nothing(self, rng):
        truth = classes_in_runs(rng, 5000)
        labels = np.where(rng.random(5000) < 0.15, rng.integers(3, size=5000), truth)
        truth[3000:3200], labels[3000:3200] = 0, 1
        outcome = play(site(rng, truth), labels.tolist())
        assert not outcome.of(Forgetting)
        assert outcome.accuracy(truth, slice(4000, None)) > 0.95

    def test_classes_taught_in_long_runs_are_all_kept(self, rng):
        truth = np.concatenate([[0] * 100, [1] * 3000, [2] * 3000, classes_in_runs(rng, 600)])
        outcome = play(site(rng, truth), taught_until(truth, 6100), memory=512)
        settled = np.flatnonzero((np.arange(6700) >= 6100) & (np.arange(6700) % 20 >= 6))
        assert outcome.accuracy(truth, settled) > 0.97  # means lag a change by a few frames

    @pytest.mark.parametrize("kind", ["classification", "regression"])
    def test_long_runs_of_classes_that_overlap_are_no_contradiction(self, rng, kind):
        truth = np.concatenate([[0] * 3000, [1] * 600, [2] * 600, np.arange(600) // 200])
        columns = {name: telling(rng, truth, 0.8) for name in "abc"}
        outcome = play(columns, taught_until(truth, 4200), kind=kind)
        assert not outcome.of(Forgetting)
        said = np.round([float(line.prediction) for line in outcome.predictions[4200:]])
        assert np.mean(said == truth[4200:]) > 0.7

    def test_labels_that_only_an_absent_sensor_could_explain_are_no_contradiction(self, rng):
        truth = classes_in_runs(rng, 4200, run=50)
        truth[3000:3600] = 1 + np.arange(600) // 50 % 2
        columns = {name: telling(rng, truth == 1 + (name != "a"), 0.1) for name in "abc"}
        columns["a"][2990:3600] = np.nan
        assert (
            play(columns, taught_until(truth, 3600), hold=0).accuracy(truth, slice(3650, None))
            > 0.98
        )

    def test_a_class_that_is_given_a_new_name_loses_the_old_one(self, rng):
        truth = classes_in_runs(rng, 5500, run=10)
        columns = site(rng, truth)
        truth[4000:][truth[4000:] == 0] = 7
        assert play(columns, taught_until(truth, 4800)).accuracy(truth, slice(4800, None)) > 0.97

    @pytest.mark.parametrize("seed", range(4))
    def test_classes_that_were_each_taught_in_one_run_get_their_sensors(self, seed):
        rng = np.random.default_rng(seed)
        truth = np.concatenate(
            [np.repeat([0, 1, 2, 0], [600, 100, 100, 600]), np.arange(600) // 200]
        )
        columns = {"a": telling(rng, truth == 1, 0.1), "b": 1.0 * (truth == 2)}
        assert play(columns, taught_until(truth, 1400)).accuracy(truth, slice(1400, None)) > 0.95

    def test_a_new_class_is_predicted_after_a_few_labels(self, rng):
        truth = np.concatenate([classes_in_runs(rng, 5000), [3] * 100])
        outcome = play(site(rng, truth), taught_until(truth, 5010))
        assert outcome.accuracy(truth, slice(5010, None)) > 0.9

    def test_a_number_comes_with_an_interval_that_mostly_holds_it(self, rng):
        truth = rng.standard_normal(3000)
        lines = play(site(rng, truth), taught_until(truth, 2000), kind="regression").predictions
        low, high = np.array([line.interval for line in lines[2000:]]).T
        assert np.abs([line.prediction for line in lines[2000:]] - truth[2000:]).mean() < 0.12
        assert 0.85 < np.mean((low <= truth[2000:]) & (truth[2000:] <= high)) < 0.97

    def test_tasks_learn_apart(self, rng):
        a, b = rng.standard_normal((2, 500))
        tasks = {"sign": TaskSettings(), "level": TaskSettings(kind="regression")}
        labels = {"sign": taught_until(a > 0, 499), "level": taught_until(b, 499)}
        a[-1], b[-1] = 1, -1
        events = Engine(EngineSettings(tasks=tasks)).feed("ab", range(500), np.c_[a, b], labels)
        last = {line.task: line.prediction for line in events if isinstance(line, Prediction)}
        assert last == {"sign": "true", "level": pytest.approx(-1, abs=0.3)}


class TestAwkwardData:
    @pytest.mark.parametrize("kind", ["classification", "regression"])
    def test_constant_columns_nan_and_infinity_do_no_harm(self, rng, kind):
        truth = classes_in_runs(rng, 1200)
        wild = rng.choice([np.nan, np.inf, -np.inf, 1e300, 1e29, -1e29, 0], 1200)
        columns = site(rng, truth) | {"flat": truth * 0, "void": truth * np.nan, "wild": wild}
        columns["b.x"][::50] = np.inf
        lines = play(columns, taught_until(truth, 800), kind=kind).predictions[800:]
        assert np.mean(np.round([float(line.prediction) for line in lines]) == truth[800:]) > 0.97
        assert all(0 <= line.confidence <= 1 for line in lines)

    @pytest.mark.parametrize(("kind", "said"), [("classification", "5"), ("regression", 5.0)])
    def test_one_class_is_simply_predicted(self, rng, kind, said):
        outcome = play({"a": rng.random(300), "flat": np.ones(300)}, [5] * 300, kind=kind)
        assert outcome.predictions[0].reason == "no labels yet"
        assert {line.prediction for line in outcome.predictions[1:]} == {said}
        assert outcome.selection.tolerates == 0


def eventful(rng, rows=1300):
    """Gaps, a lost sensor, a late one, rare labels, a new class and a change of meaning."""
    truth = classes_in_runs(rng, rows, run=7)
    truth[500:520] = 3
    columns = site(rng, truth)
    columns["best.x"][300:400] = columns["b.x"][:150] = np.nan
    columns["c.x"][rng.random(rows) < 0.5] = np.nan
    for column in columns.values():
        column[600:620] = np.nan
    truth[800:] = np.array([1, 0, 2, 3])[truth[800:]]
    return columns, [None if rng.random() < 0.2 else name for name in truth.tolist()]


class TestDeterminism:
    @pytest.mark.parametrize(("kind", "delay"), [("classification", 0), ("regression", 7)])
    def test_output_is_the_same_for_any_block_size(self, rng, kind, delay):
        columns, labels = eventful(rng)
        whole, *others = (
            play(columns, labels, block, delay, kind=kind, memory=512)
            for block in (1300, 1, 7, 300)
        )
        assert len(whole.predictions) == 1300
        assert whole.of(Forgetting) or kind == "regression"
        for other in others:
            for event_type in {type(event) for event in whole.events}:
                assert other.of(event_type) == whole.of(event_type)

    @pytest.mark.parametrize("cut", [1, 77, 900])
    def test_no_prediction_depends_on_a_label_that_has_not_arrived(self, rng, cut):
        columns, labels = eventful(rng)
        first = play(columns, labels).predictions
        second = play(columns, labels[:cut] + ["other"] * (len(labels) - cut)).predictions
        assert first[: cut + 1] == second[: cut + 1]
        assert first[cut + 1 : cut + 30] != second[cut + 1 : cut + 30]

    def test_a_delayed_label_lands_on_its_own_frame(self, rng):
        truth = classes_in_runs(rng, 900, run=1)
        labels = [None] * 50 + truth[:-50].tolist()
        outcome = play(site(rng, truth), labels, delay=50, history=60)
        assert outcome.accuracy(truth, slice(400, None)) > 0.98


class TestJobs:
    def run(self, engine, rng, times, sensors="abc", teach=True):
        """Predictions and the truth, with jobs left alone."""
        results = []
        for time in times:
            truth = time // 5 % 2
            for sensor in sensors:
                engine.observe(sensor, {"x": truth + 0.1 * rng.standard_normal()})
            results += [(e, str(truth)) for e in engine.tick(time) if isinstance(e, Prediction)]
            if teach:
                engine.label("default", Label(truth), time)
        return results

    def refit(self, engine):
        (job,) = engine.take_jobs()
        job.run()
        return engine.finish(job)

    def test_labels_that_come_while_a_job_is_out_are_learned_afterwards(self, rng):
        engine = engine_with(background=True)
        self.run(engine, rng, range(5))
        (job,) = engine.take_jobs()
        self.run(engine, rng, range(5, 50))
        assert not engine.take_jobs()
        job.run()
        engine.finish(job)
        results = self.run(engine, rng, range(50, 70), teach=False)
        assert all(line.prediction == truth for line, truth in results)

    def test_members_on_a_sensor_lost_while_the_job_was_out_are_not_swapped_in(self, rng):
        engine = engine_with(background=True)
        self.run(engine, rng, range(100))
        (job,) = engine.take_jobs()
        self.run(engine, rng, range(100, 120), sensors="bc", teach=False)
        job.run()
        (selection,) = engine.finish(job)
        assert 0 < len(selection.members) < 10
        assert all("a" not in member.sensors for member in selection.members)
        assert len(self.refit(engine)[-1].members) == 10

    def test_a_job_that_failed_is_tried_again(self, rng):
        engine = engine_with(background=True)
        self.run(engine, rng, range(50))
        assert engine.finish(*engine.take_jobs()) == []
        self.run(engine, rng, range(50, 70), teach=False)
        assert isinstance(self.refit(engine)[-1], Selection)


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("iobt_edge")]
    functions = [function for module in modules for function in vars(module).values()]
    return {(f, signature) for f in functions for signature in getattr(f, "signatures", ())}


def check_that_warming_up_is_enough():
    warm_up()
    before, rng = compiled(), np.random.default_rng(0)
    for kind in "classification", "regression":
        play(*eventful(rng), block=33, kind=kind, memory=256)
        TestJobs().run(engine_with(kind=kind), rng, range(200), sensors="a")
    assert before
    assert compiled() == before, compiled() - before


def test_after_warming_up_nothing_is_left_to_compile():
    program = "import tests.test_engine as t; t.check_that_warming_up_is_enough()"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


def test_it_refuses_to_be_copied():
    with pytest.raises(TypeError, match="use save"):
        copy.deepcopy(Engine())


def test_the_documented_example_runs():
    failed, tried = doctest.testfile(str(ROOT / "docs/engine.md"), module_relative=False)
    assert tried
    assert not failed


def test_old_models_are_freed_without_the_garbage_collector(rng):
    """A daemon may go for many minutes between full collections."""
    truth = classes_in_runs(rng, 1200)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        outcome = play(site(rng, truth), taught_until(truth, 600))
        gc.collect()
        in_cycles = {type(each).__module__ for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert outcome.selection.members
    assert not [module for module in in_cycles if module.startswith("iobt_edge")]
