"""What a channel's own readings show is caught early, with or without labels or peers."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Selection
from iobt_edge.protocol import Label
from iobt_edge.settings import EngineSettings
from tests.support.recordings import classes_in_runs, telling
from tests.trust.sites import first, memory_of, rate, run, site

GROSS = {"error_code": -9999, "wild": 7e8, "stuck": 1.0}


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("kind", GROSS)
def test_it_is_caught_in_the_first_frames_and_never_teaches(kind, labelled):
    def caught(rng):
        truth = classes_in_runs(rng, 120, run=4)
        columns = {"probe.t": telling(rng, truth, 0.2), "unrelated.x": rng.random(120)}
        columns["probe.t"][40:] = GROSS[kind]
        outcome = run(columns, truth if labelled else None)
        assert GROSS[kind] not in memory_of(outcome)[:, :1]
        change = first(outcome, "probe", "quarantined")
        return change and (change.kind, change.onset) == (kind, 40) and change.time < 60

    assert rate(caught) == 1


def test_a_lone_sensor_is_reported_and_stays_in_use():
    def reported(rng):
        values = np.r_[20 + rng.random(50), [-127] * 10]
        change = run({"probe.t": values}).changes("probe")[-1]
        return (change.state, change.kind, change.confirmed) == ("suspect", "error_code", True)

    assert rate(reported) == 1


def test_an_error_code_among_the_channels_usual_values_is_a_reading():
    def believed(rng):
        columns = {"a.x": rng.uniform(-300, 300, 200), "b.x": rng.random(200)}
        columns["a.x"][100:106:2] = columns["a.x"][107] = -127
        return run(columns).states("a") == ["probation", "trusted"]

    assert rate(believed) == 1


@pytest.mark.parametrize("code", [-127, -9999])
def test_a_negative_error_code_is_caught_however_wide_a_positive_channel_is(code):
    def caught(rng):
        columns = {"light.lux": rng.uniform(0, 50_000, 120), "b.x": rng.random(120)}
        columns["light.lux"][100:] = code
        change = run(columns).changes("light")[-1]
        return (change.state, change.kind) == ("quarantined", "error_code")

    assert rate(caught) == 1


def test_a_wild_reading_is_compared_with_its_past_and_not_with_later_rows():
    columns = {"a.x": np.r_[np.linspace(1, 2, 50), [7e8] * 5, 2.5], "b.x": np.arange(56.0)}
    assert "expected about 1 to 2;" in first(run(columns), "a", "quarantined").reason


def test_one_stuck_channel_of_forty_is_named():
    def named(rng):
        truth, columns = site(rng, 300)
        columns |= {f"array.c{number}": telling(rng, truth, 0.2) for number in range(40)}
        columns["array.c17"][200:] = np.median(columns["array.c17"])
        return run(columns).changes("array")[-1].reason.startswith("array.c17 is stuck at")

    assert rate(named) == 1


@pytest.mark.parametrize(("frozen", "blamed"), [("abcdefg", ""), ("abcde", "abcde")])
def test_a_frozen_majority_is_blamed_only_if_others_go_on_moving(frozen, blamed):
    def judged(rng):
        truth = classes_in_runs(rng, 700)
        columns = {name: telling(rng, truth, 0.2) for name in "abcdefg"}
        for name in frozen:
            columns[name][500:] = columns[name][500]
        return run(columns).quarantined == set(blamed)

    assert rate(judged) >= 0.95


def test_readings_out_of_range_are_masked_and_then_quarantined():
    truth, columns = site(np.random.default_rng(0), 600)
    columns["best.x"][300] = columns["best.x"][400:] = -6
    outcome = run(columns, truth, ranges={"best.*": (-5, 5)})
    change = outcome.changes("best")[-1]
    assert (change.state, change.time, change.onset) == ("quarantined", 402, 400)
    assert change.reason.startswith("best.x is out of range at -6; expected -5 to 5")
    assert outcome.accuracy(truth, slice(290, None)) > 0.97
    assert np.nanmin(memory_of(outcome)) > -5


def test_a_reading_out_of_range_does_not_teach_by_way_of_a_prompt_label():
    engine = Engine(EngineSettings(ranges={"a.x": (0, 1)}))
    engine.observe("a", {"x": 7, "y": 7})
    (selection,) = engine.label("default", Label("on"), 0)
    assert np.isnan(engine.task("default").memories()[0].values[0, 0])
    assert isinstance(selection, Selection)


def test_a_lone_spike_is_masked_and_costs_nothing():
    def harmless(rng):
        truth, columns = site(rng, 1000)
        spikes = np.arange(405, 1000, 200)
        columns["best.x"][spikes] = np.where(truth[spikes] == 0, 500, -500)
        outcome = run(columns, truth)
        assert np.nanmax(np.abs(memory_of(outcome))) < 5
        assert outcome.states("best") == ["probation", "trusted"]
        return outcome.accuracy(truth, spikes) == 1

    assert rate(harmless) >= 0.95


@pytest.mark.parametrize("fault", [0.123, 99])
def test_it_never_quarantines_its_way_to_nothing(fault):
    truth = classes_in_runs(rng := np.random.default_rng(0), 900)
    columns = {name: telling(rng, truth, 0.2) for name in "abcd"}
    for place, column in enumerate(columns.values()):
        column[400 + 100 * place :] = fault
    outcome = run(columns, truth, 300, ranges={"*": (-5, 5)})
    assert outcome.quarantined == set("abc")
    assert outcome.states("d")[-1] == "suspect"
    assert outcome.predictions[-1].prediction is not None
    assert outcome.predictions[-1].confidence < 0.7
