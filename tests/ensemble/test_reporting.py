"""What a selection says of the score to expect, and of the clock."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.ensemble.schedule import PAUSE
from iobt_edge.settings import EngineSettings
from tests.support.recordings import play, telling


def expected_after(runs):
    """Each letter is a run of 40 labels. The pause after them causes a refit."""
    labels = np.repeat([*runs], 40)
    levels, rng = np.unique(labels, return_inverse=True)[1], np.random.default_rng(0)
    columns = {name: telling(rng, np.append(levels, [0] * PAUSE), 0.05) for name in "xy"}
    return play(columns, [*labels.tolist(), *[None] * PAUSE]).selection.expected


def test_with_three_runs_of_each_class_there_is_a_score_and_no_reason():
    expected = expected_after("ababab")
    assert (expected.runs, expected.reason) == ({"a": 3, "b": 3}, None)
    assert expected.score == pytest.approx(1, abs=0.1)


def test_a_class_with_too_few_runs_is_named_and_has_no_figure():
    expected = expected_after("abcabab")
    assert expected.reason == "too few runs to tell for c: a class needs 3 separate runs of labels"
    assert [name for name, recall in expected.by_class.items() if recall is None] == ["c"]


def test_of_many_such_classes_only_the_first_are_named():
    assert "for a, b, c, d, e and 2 more:" in expected_after("abcdefg").reason


def test_before_any_label_it_says_that_there_are_no_members():
    expected = play({"x": np.arange(5.0)}, [None] * 5).selection.expected
    assert (expected.score, expected.reason) == (None, "there are no members to judge")


def test_a_number_that_was_held_at_a_few_values_has_too_few_runs():
    levels = np.repeat([1.0, 2, 3, 3], PAUSE)
    outcome = play({"x": levels}, [*levels[:-PAUSE], *[None] * PAUSE], kind="regression")
    assert outcome.selection.expected.score is None
    assert "a number needs 6 separate runs" in outcome.selection.expected.reason


def test_the_clock_gives_features_but_is_no_sensor_to_lose_or_switch_off():
    times, rng = 1.8e9 + 1800 * np.arange(1500), np.random.default_rng(0)
    working = (times % 86_400) // 28_800 == 1
    engine = Engine(EngineSettings(period=1800), local_time=lambda times: times)
    columns = {"a": telling(rng, working, 2), "b": rng.random(1500)}
    outcome = play(columns, working.astype(int).tolist(), times=times, engine=engine)
    selection = outcome.selection
    assert any("@clock.time_of_day" in member.features for member in selection.members)
    assert {*outcome.sensors_used, *selection.reserve, *selection.unneeded} == {"a", "b"}
    assert engine.task("default").costs().without.keys() == outcome.sensors_used
    assert selection.tolerates <= 1
