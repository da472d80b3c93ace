import numpy as np
import pytest

from tests.support.recordings import classes_in_runs, play, taught_until, telling


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def confidence(lines):
    return np.mean([line.confidence for line in lines])


def width(lines):
    return np.mean([line.interval[1] - line.interval[0] for line in lines])


@pytest.mark.parametrize("noise", [0.4, 1.0, 3.0])
def test_confidence_is_how_often_it_is_right(rng, noise):
    truth = classes_in_runs(rng, 6000)
    columns = {name: telling(rng, truth, noise) for name in "abc"}
    outcome = play(columns, taught_until(truth, 3000), hold=0)
    said = np.array([line.confidence for line in outcome.predictions[3000:]])
    right = np.array([int(line.prediction) for line in outcome.predictions[3000:]]) == truth[3000:]
    calibration_error = np.abs(np.bincount((10 * said).astype(int), right - said)).sum() / 3000
    assert calibration_error < 0.06


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_confidence_falls_when_the_best_sensor_is_gone(rng, kind):
    truth = classes_in_runs(rng, 3000)
    columns = {name: telling(rng, truth, 0.1 if name == "a" else 2.0) for name in "abc"}
    columns["a"][2500:] = np.nan
    lines = play(columns, taught_until(truth, 2000), kind=kind).predictions
    assert confidence(lines[2510:]) < confidence(lines[2000:2500]) - 0.2
    assert kind == "classification" or width(lines[2510:]) > 2 * width(lines[2000:2500])


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_confidence_falls_for_a_frame_unlike_anything_taught(rng, kind):
    truth = classes_in_runs(rng, 1100)
    columns = {name: telling(rng, truth, 0.1) + 8 * (np.arange(1100) >= 1050) for name in "abc"}
    lines = play(columns, taught_until(truth, 1000), kind=kind).predictions
    assert confidence(lines[1000:1050]) > 0.9
    assert confidence(lines[1050:]) < 0.2
    assert lines[1050].reason == "the readings are unlike anything taught"


def test_the_first_few_labels_give_no_certainty(rng):
    truth = 2 + rng.random(8)
    lines = play({"a": truth, "b": truth}, truth.tolist(), kind="regression").predictions
    for line, number in zip(lines[1:], truth[1:], strict=True):
        assert line.confidence < 0.5
        assert line.interval[0] < number < line.interval[1]
