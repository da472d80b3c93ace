import doctest
import enum
import pickle
import random
import subprocess
import sys

import pytest
from river import checks, evaluate, metrics

from iobt_edge.estimators import river as module
from iobt_edge.estimators.river import EdgeClassifier, EdgeRegressor, EdgeSelector


def stream(rows, sensors="abc", seed=0):
    """The sensors see the level, and `noise` sees nothing."""
    rng = random.Random(seed)
    for _ in range(rows):
        level = rng.uniform(-1, 1)
        x = {f"{sensor}.x": level + rng.gauss(0, 0.05) for sensor in sensors}
        yield x | {"noise.x": rng.random()}, level


def trained(model, rows):
    for x, level in rows:
        model.learn_one(x, level > 0)
    return model


def accuracy(model, rows):
    right = [model.predict_one(x) == (level > 0) for x, level in rows]
    return sum(right) / len(right)


@pytest.mark.parametrize("kind", [EdgeClassifier, EdgeRegressor, EdgeSelector])
def test_it_passes_all_of_rivers_checks(kind):
    random.seed(0)
    model = kind(members=2, memory=256, seed=0)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_the_examples_run():
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed


def test_it_needs_no_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import iobt_edge.estimators.river"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_pipeline_scores_well_as_it_goes():
    model = EdgeSelector(members=2, seed=0) | EdgeRegressor(seed=0)
    assert evaluate.progressive_val_score(stream(300), model, metrics.R2()).get() > 0.9


def test_members_move_to_new_keys_when_the_old_ones_vanish():
    model = trained(EdgeClassifier(seed=0), stream(200, "ab"))
    assert accuracy(model, stream(100, "b", seed=1)) > 0.9
    trained(model, stream(150, "cd", seed=2))
    assert {"c.x", "d.x"} <= set().union(*model.subsets) <= {"c.x", "d.x", "noise.x"}
    assert accuracy(model, stream(100, "cd", seed=3)) > 0.9
    assert accuracy(model, stream(100, "a", seed=4)) > 0.9  # from memory: no member has it


def test_contradicted_labels_are_forgotten():
    model = trained(EdgeClassifier(members=3, seed=0), stream(800))
    trained(model, ((x, -level) for x, level in stream(500, seed=1)))
    assert accuracy(model, stream(100, seed=2)) < 0.1


def test_labels_come_back_as_they_were_given():
    labels = [enum.Enum("Door", "OPEN").OPEN, ("a", 1), 7, "7", False]
    model = EdgeClassifier(seed=0)
    for row in range(50):
        model.learn_one({0: row % 5, "gone": None, "lost": float("nan")}, labels[row % 5])
    assert all(model.predict_one({0: place}) is label for place, label in enumerate(labels))


def test_neither_predicting_nor_pickling_changes_what_is_learned():
    model = trained(EdgeClassifier(members=3, seed=0), stream(100))
    twin = pickle.loads(pickle.dumps(model))
    accuracy(model, stream(50, "az"))
    for each in model, twin:
        trained(each, stream(150, seed=1))
    for x, _ in stream(100, seed=2):
        assert model.predict_proba_one(x) == twin.predict_proba_one(x)


@pytest.mark.parametrize(
    ("kind", "x", "y", "message"),
    [
        (EdgeClassifier, {"new": 1, "a.x": "on"}, 5, "feature 'a.x' must be a number"),
        (EdgeClassifier, {"a.x": 1e31}, 5, "within"),
        (EdgeClassifier, {"new": 1}, None, "None is not a class"),
        (EdgeClassifier, dict.fromkeys(range(10_240), 1), 5, "features are too many"),
        (EdgeRegressor, {"new": 1}, float("nan"), "y must be a number"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(kind, x, y, message):
    model = trained(kind(members=2, memory=256), stream(5))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before


def test_classes_are_limited():
    model = EdgeClassifier(members=1, tolerates=0, memory=256)
    for label in range(250):
        model.learn_one({"x": label}, label)
    with pytest.raises(ValueError, match="251 classes are too many"):
        model.learn_one({"x": 0}, 250)


def test_linear_members_follow_a_number_beyond_the_taught_range():
    model = EdgeRegressor(seed=0)
    for x, level in stream(300):
        model.learn_one(x, level)
    beyond = {"a.x": 2, "b.x": 2, "c.x": 2, "noise.x": 0.5}
    assert 1.25 < model.predict_one(beyond) < 2.1  # trees alone cannot answer more than 1


def test_an_answer_is_neither_steadied_nor_drawn_from_earlier_rows():
    rows = sorted(stream(400), key=lambda row: row[1])
    model = trained(EdgeClassifier(seed=0), rows)
    (low, _), (high, _) = rows[0], rows[-1]
    assert set().union(*model.subsets) <= low.keys()
    answers = [model.predict_one(x) for x in [high] * 50 + [low, high]]
    assert answers == [True] * 50 + [False, True]
