"""Sensors that break or lie are found, and the predictions stay right."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Selection
from iobt_edge.protocol import Label
from iobt_edge.settings import EngineSettings
from tests.support.recordings import classes_in_runs, play, taught_until, telling

ONSET, ROWS = 1500, 2400

FAULTS = {
    "stuck": lambda x, rng: np.full(len(x), x[0]),
    "noise": lambda x, rng: x + 2 * rng.standard_normal(len(x)),
    "offset": lambda x, rng: x + 1.5,
    "gain": lambda x, rng: 2.5 * x,
    "drift": lambda x, rng: x - np.linspace(0, 3, len(x)),
    "replay": lambda x, rng: np.roll(x, 333),
    "forgery": lambda x, rng: np.roll(x, 333) + 0.1 * rng.standard_normal(len(x)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def site(rng, rows=ROWS, others="bcde"):
    truth = classes_in_runs(rng, rows)
    columns = {"best.x": telling(rng, truth, 0.1)}
    return truth, columns | {f"{name}.x": telling(rng, truth, 0.25) for name in others}


def memory_of(outcome):
    """The frames in memory, oldest first."""
    memory = outcome.engine._tasks["default"]._learners[0].memory
    return memory.values[memory.slots()]


@pytest.mark.parametrize("labels_end", [ONSET - 200, ONSET + 400])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_sensor_is_quarantined_and_no_other(rng, fault, labels_end):
    truth, columns = site(rng)
    columns["best.x"][ONSET:] = FAULTS[fault](columns["best.x"][ONSET:], rng)
    outcome = play(columns, taught_until(truth, labels_end))
    assert outcome.quarantined == {"best"}
    assert {line.distrusted for line in outcome.predictions[:ONSET]} == {()}
    assert {line.distrusted for line in outcome.predictions[ONSET + 400 :]} == {("best",)}
    assert "best" not in outcome.sensors_used
    assert outcome.accuracy(truth, slice(ONSET + 400, None)) > 0.97


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("stuck", "best.x is stuck at"),
        ("noise", "best.x is noisy: saw"),
        ("offset", "best.x reads high"),
        ("drift", "best.x reads low"),
    ],
)
def test_the_reason_says_which_channel_what_was_expected_and_since_when(rng, fault, words):
    truth, columns = site(rng)
    columns["best.x"][ONSET:] = FAULTS[fault](columns["best.x"][ONSET:], rng)
    change = play(columns, taught_until(truth, 1000)).changes("best")[-1]
    assert change.reason.startswith(words)
    assert "expected" in change.reason
    assert "for the last" in change.reason
    assert ONSET - 30 < change.onset < min(change.time, ONSET + 150)


def test_readings_out_of_range_are_masked_and_then_quarantined(rng):
    truth, columns = site(rng)
    columns["best.x"][1000] = columns["best.x"][ONSET:] = -127
    engine = Engine(EngineSettings(ranges={"best.*": (-5, 5)}))
    outcome = play(columns, truth.tolist(), engine=engine)
    change = outcome.changes("best")[-1]
    assert (change.state, change.time, change.onset) == ("quarantined", ONSET + 2, ONSET)
    assert change.reason.startswith("best.x is out of range at -127; expected -5 to 5")
    assert outcome.accuracy(truth, slice(990, None)) > 0.98
    assert np.nanmin(memory_of(outcome)) > -5


def test_a_reading_out_of_range_does_not_teach_by_way_of_a_prompt_label():
    engine = Engine(EngineSettings(ranges={"a.x": (0, 1)}))
    engine.observe("a", {"x": 7, "y": 7})
    (selection,) = engine.label("default", Label("on"), 0)
    assert np.isnan(engine._tasks["default"]._learners[0].memory.values[0, 0])
    assert isinstance(selection, Selection)


def test_a_lone_spike_is_masked_and_costs_nothing(rng):
    truth, columns = site(rng)
    spikes = np.arange(1205, ROWS, 200)
    columns["best.x"][spikes] = np.where(truth[spikes] == 0, 500, -500)
    outcome = play(columns, taught_until(truth, 1800))
    assert outcome.states("best") == ["probation", "trusted"]
    assert outcome.accuracy(truth, spikes) == 1
    assert min(outcome.predictions[row].confidence for row in spikes) > 0.8
    assert np.nanmax(np.abs(memory_of(outcome))) < 5


@pytest.mark.parametrize("fault", ["stuck", "noise", "offset"])
def test_one_bad_channel_of_forty_is_found(rng, fault):
    truth, columns = site(rng)
    columns |= {f"array.c{number}": telling(rng, truth, 0.2) for number in range(40)}
    columns["array.c17"][ONSET:] = FAULTS[fault](2 * columns["array.c17"][ONSET:], rng)
    outcome = play(columns, taught_until(truth, 1000))
    assert outcome.quarantined == {"array"}
    assert outcome.changes("array")[-1].reason.startswith("array.c17 ")


def test_a_slow_sensor_is_judged_on_fresh_readings_only(rng):
    truth, columns = site(rng, 6000)
    columns["slow.x"] = np.where(np.arange(6000) % 20 == 0, telling(rng, truth, 0.1), np.nan)
    assert play(columns, taught_until(truth, 1000)).states("slow") == ["probation", "trusted"]
    columns["slow.x"][4000:] += 5
    assert play(columns, taught_until(truth, 1000)).quarantined == {"slow"}


class TestTwoSensors:
    @pytest.fixture
    def lying_pair(self, rng):
        truth, columns = site(rng, others="b")
        columns["best.x"][ONSET:] = np.roll(columns["best.x"][ONSET:], 333) + 3
        return truth, columns

    def test_cannot_settle_who_is_wrong_and_say_so(self, lying_pair):
        truth, columns = lying_pair
        outcome = play(columns, taught_until(truth, 1000))
        before, after = outcome.predictions[1000:ONSET], outcome.predictions[ONSET + 100 :]
        assert not outcome.quarantined
        assert {line.reason for line in before} == {None}
        assert "the sensors disagree, and none can be blamed" in {line.reason for line in after}
        assert np.mean([line.confidence for line in after]) < 0.5

    def test_labels_settle_it(self, lying_pair):
        truth, columns = lying_pair
        assert play(columns, taught_until(truth, ONSET + 400)).quarantined == {"best"}


class TestTeaching:
    def test_readings_from_before_the_detection_are_taken_out_of_memory(self, rng):
        truth, columns = site(rng, ONSET + 300)
        columns["best.x"][ONSET:] += 1.5
        outcome = play(columns, truth.tolist())
        remembered = memory_of(outcome)
        assert outcome.changes("best")[-1].time > ONSET + 20
        assert np.isnan(remembered[ONSET:, 0]).all()
        assert not np.isnan(remembered[: ONSET - 50]).any()
        assert not np.isnan(remembered[:, 1:]).any()

    def test_a_channel_that_joins_a_flagged_sensor_does_not_teach(self, rng):
        truth, columns = site(rng, ONSET + 400)
        columns["best.x"][ONSET:] += 5
        first = play(
            {name: values[:-200] for name, values in columns.items()}, truth[:-200].tolist()
        )
        later = {name: values[-200:] for name, values in columns.items()} | {
            "best.new": rng.random(200)
        }
        outcome = play(
            later, truth[-200:].tolist(), times=ONSET + 200 + np.arange(200), engine=first.engine
        )
        assert np.isnan(memory_of(outcome)[:, 5]).all()

    def test_a_late_label_does_not_bring_them_back(self, rng):
        truth, columns = site(rng, 3500)
        columns["best.x"][ONSET : ONSET + 300] += 5
        outcome = play(columns, [None] * 1200 + truth[:-1200].tolist(), delay=1200)
        assert outcome.states("best")[-1] == "trusted"
        assert np.nanmax(memory_of(outcome)[:, 0]) < 3


class TestReturning:
    def test_a_sensor_that_recovers_is_readmitted_more_slowly_than_it_fell(self, rng):
        truth, columns = site(rng, 3000)
        columns["best.x"][ONSET:1900] += 3
        outcome = play(columns, taught_until(truth, 1000))
        *_, fell, probation, trusted = outcome.changes("best")
        assert [fell.state, probation.state, trusted.state] == [
            "quarantined",
            "probation",
            "trusted",
        ]
        assert fell.trust < probation.trust < trusted.trust
        assert trusted.time - 1900 > 2 * (fell.time - ONSET)
        assert "best" in outcome.sensors_used

    @pytest.mark.parametrize("failure", [np.nan, 5])
    def test_a_sensor_that_flaps_does_not_make_the_ensemble_thrash(self, rng, failure):
        truth, columns = site(rng, 9000)
        rows = np.arange(9000)
        columns["best.x"][(rows > ONSET) & (rows % 250 < 100)] += failure
        outcome = play(columns, taught_until(truth, 1000))
        uses = [
            any("best" in member.sensors for member in selection.members)
            for selection in outcome.of(Selection)
            if selection.time > ONSET
        ]
        assert 1 <= np.count_nonzero(np.diff([True, *uses])) <= 10  # of 60 comings and goings
        assert outcome.accuracy(truth, slice(3000, None)) > 0.98

    @pytest.mark.parametrize("change", [lambda x: x + 2, lambda x: 2 - x, lambda x: 1.8 * x + 32])
    def test_a_sensor_recalibrated_for_good_is_relearned_from_new_labels(self, rng, change):
        truth, columns = site(rng, 4000)
        columns["best.x"][ONSET:] = change(columns["best.x"][ONSET:])
        for name in "bcde":
            columns[f"{name}.x"][3500:] = np.nan
        outcome = play(columns, taught_until(truth, 3000))
        assert outcome.states("best")[-3:] == ["quarantined", "probation", "trusted"]
        assert "relearned" in outcome.changes("best")[-1].reason
        assert outcome.accuracy(truth, slice(3550, None)) > 0.99

    @pytest.mark.parametrize("channels", [1, 4])
    @pytest.mark.parametrize("fault", ["stuck", "noise", "replay", "drift"])
    def test_labels_do_not_readmit_a_sensor_that_is_still_faulty(self, rng, fault, channels):
        truth, columns = site(rng, 3000)
        columns |= {f"best.c{number}": telling(rng, truth, 0.1) for number in range(1, channels)}
        columns["best.x"][ONSET:] = FAULTS[fault](columns["best.x"][ONSET:], rng)
        outcome = play(columns, truth.tolist())
        caught = outcome.states("best").index("quarantined")
        assert outcome.states("best")[caught:] == ["quarantined"]
        assert np.isnan(memory_of(outcome)[-500:, 0]).all()


def test_a_flood_of_names_neither_evicts_nor_outvotes_trusted_sensors(rng):
    truth, columns = site(rng)
    chorus = np.where(np.arange(ROWS) < 1000, np.nan, classes_in_runs(rng, ROWS))
    columns |= {f"fake{number}.x": telling(rng, chorus, 0.05) for number in range(200)}
    columns["b.x"][2000:] += 5
    outcome = play(columns, taught_until(truth, 1200))
    assert outcome.quarantined == {"b"}
    assert outcome.sensors_used == {"best", "c", "d", "e"}
    assert outcome.accuracy(truth, slice(1200, None)) > 0.99


def test_newcomers_that_echo_the_site_and_then_collude_have_no_say(rng):
    truth, columns = site(rng, 3000)
    story = np.r_[[np.nan] * 600, truth[600:2200], truth[100:900]]
    columns |= {f"fake{number}.x": telling(rng, story, 0.1) for number in range(12)}
    outcome = play(columns, taught_until(truth, 500))
    assert outcome.quarantined.isdisjoint({"best", *"bcde"})
    assert outcome.accuracy(truth, slice(2200, None)) > 0.99


def test_output_is_the_same_for_any_block_size(rng):
    truth, columns = site(rng, 2600)
    truth[700:760] = 3
    columns["b.x"][700:760] = 9 + rng.random(60)
    columns["best.x"][900:] += 3
    columns["c.x"][1000:1100] = 0.5
    columns["d.x"][1900:2000] = np.nan
    whole, *others = (play(columns, truth.tolist(), block, 0) for block in (2600, 1, 37))
    assert whole.quarantined == {"best", "c"}
    assert whole.states("best")[-1] == "trusted"
    for other in others:
        for event_type in {type(event) for event in whole.events}:
            assert other.of(event_type) == whole.of(event_type)
