import doctest
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from iobt_edge.estimators import sklearn as module
from iobt_edge.estimators.sklearn import EdgeClassifier, EdgeRegressor, EdgeSelector

TELLING = ["a.x", "a.y", "b.x", "c.x"]


def site(rows=600, seed=0):
    """Three sensors see the level, and one sees nothing."""
    rng = np.random.default_rng(seed)
    level = rng.uniform(-1, 1, rows)
    X = pd.DataFrame({name: level + rng.normal(0, 0.05, rows) for name in TELLING})
    X[["d.x", "d.y"]] = rng.normal(size=(rows, 2))
    return X, level, np.where(level > 0, "high", "low")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [EdgeClassifier(), EdgeRegressor(), EdgeSelector()], ids=repr)
def test_it_passes_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_the_examples_run():
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed


def test_it_needs_no_river():
    code = "import sys; sys.modules['river'] = None; import iobt_edge.estimators.sklearn"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("lost", [["a.x", "a.y"], ["b.x"], ["a.x", "b.x", "c.x"]], ids=str)
def test_it_stays_right_without_some_readings(lost):
    (X, level, y), (new, new_level, new_y) = site(), site(100, seed=1)
    new[lost] = np.nan
    assert EdgeClassifier(random_state=0).fit(X, y).score(new, new_y) > 0.9
    assert EdgeRegressor(random_state=0).fit(X, level).score(new, new_level) > 0.9


def test_a_row_with_no_readings_gets_the_usual_answer():
    X, level, y = site()
    nothing = X[:1] * np.nan
    shares = EdgeClassifier().fit(X, y).predict_proba(nothing)
    assert shares[0] == pytest.approx([np.mean(y == "high"), np.mean(y == "low")])
    assert EdgeRegressor().fit(X, level).predict(nothing) == pytest.approx(level.mean(), abs=1e-6)


def test_rows_are_independent_even_across_threads():
    X, level, _ = site(5000)
    model = EdgeRegressor(random_state=0).fit(X, level)
    X[:30] = X[:30].mask(np.random.default_rng(0).random((30, 6)) < 0.6)
    whole, starts = model.predict(X), range(0, 40, 5)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(model.predict, [X[start:] for start in starts])
    for start, part in zip(starts, parts, strict=True):
        assert (part == whole[start:]).all()


def test_memory_samples_sorted_rows_evenly():
    level = np.linspace(0, 1, 20_000)
    model = EdgeRegressor(memory=256, random_state=0).fit(level[:, None], level)
    assert model.predict([[0.1], [0.9]]) == pytest.approx([0.1, 0.9], abs=0.02)


def test_sensors_come_from_names_or_are_given():
    X, _, y = site()
    X = X[["a.x", "a.y"]]

    def tolerates(X, sensors=None):
        return EdgeClassifier(sensors=sensors, random_state=0).fit(X, y).tolerates_

    assert (tolerates(X), tolerates(X, {"a.y": "other"})) == (0, 1)
    assert (tolerates(X.to_numpy()), tolerates(X.to_numpy(), ["a", "a"])) == (1, 0)


@pytest.mark.parametrize("method", ["jmi", "sfs", "lasso"])
def test_the_selector_takes_any_kind_of_method_and_label(method):
    X, level, y = site()
    for labels in y, level:
        selector = EdgeSelector(method, size=1, count=2, strategy="disjoint", random_state=0)
        chosen = selector.fit(X, labels).get_feature_names_out()
        assert set(chosen) < set(TELLING)
        assert len({name[0] for name in chosen}) == 2


def test_a_pipeline_can_be_searched():
    X, _, y = site()
    steps = make_pipeline(EdgeSelector(random_state=0), EdgeClassifier(random_state=0))
    grid = {"edgeselector__size": np.array([2, 3]), "edgeclassifier__members": np.array([3])}
    search = GridSearchCV(steps.set_output(transform="pandas"), grid, cv=2, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.9


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(
    ("estimator", "X", "y", "message"),
    [
        (EdgeClassifier(), np.ones((251, 1)), range(251), "251 classes are too many"),
        (EdgeSelector(), np.ones((251, 1)), range(251), "give the selector floats"),
        (EdgeClassifier(), np.ones((1, 10_241)), [0], "10241 features are too many"),
        (EdgeClassifier(), [[1e31]], [0], "X must be within"),
        (EdgeRegressor(), [[1]], [1e31], "y must be within"),
        (EdgeRegressor(), [[1], [2]], [1, None], "NaN"),
        (EdgeClassifier(), [[np.nan]], [0], "0 rows of X hold a reading"),
        (EdgeClassifier(members=21), [[1]], [0], "members"),
        (EdgeClassifier(sensors=["a"]), [[1, 2]], [0], "sensors has 1 entries"),
        (EdgeSelector("mrnr"), np.eye(4), range(4), "did you mean mrmr"),
        (EdgeSelector(size=5), np.eye(4), range(4), "size is 5"),
        (EdgeSelector(strategy="best"), np.eye(4), range(4), "choose from overlap"),
    ],
)
def test_bad_input_is_named(estimator, X, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)


def test_a_pickle_holds_nothing_of_the_rest_of_the_process():
    rng = np.random.default_rng(0)
    values, secret = rng.random((200, 4)), b"not for the pickle"
    litter = [secret * 2**size for size in range(2, 15) for _ in range(40)]
    del litter
    fitted = EdgeClassifier(random_state=0).fit(values, values[:, 0] > 0.5)
    assert secret not in pickle.dumps(fitted)


def test_linear_members_follow_a_number_beyond_the_taught_range():
    X, level, _ = site()
    model = EdgeRegressor(random_state=0).fit(X, level)
    X[TELLING] = 2.0
    assert 1.25 < model.predict(X[:1])[0] < 2.1  # trees alone cannot answer more than 1


def test_an_answer_is_neither_steadied_nor_drawn_from_earlier_rows():
    X, level, y = site()
    in_runs = np.argsort(level)
    model = EdgeClassifier(random_state=0).fit(X.iloc[in_runs], y[in_runs])
    assert set().union(*model.subsets_) <= set(range(X.shape[1]))
    rows = [in_runs[0]] * 50 + [in_runs[-1], in_runs[0]]
    assert model.predict(X.iloc[rows]).tolist() == ["low"] * 50 + ["high", "low"]


@pytest.mark.parametrize("kind", [EdgeClassifier, EdgeRegressor])
def test_a_pickle_holds_no_byte_that_was_never_written(kind, monkeypatch):
    def marking(allocate):
        def marked(*arguments, **keywords):
            array = allocate(*arguments, **keywords)
            if array.dtype != object:
                array[...] = np.frombuffer(b"\xa5" * array.itemsize, array.dtype)[0]
            return array

        return marked

    monkeypatch.setattr(np, "empty", marking(np.empty))
    monkeypatch.setattr(np, "empty_like", marking(np.empty_like))
    values = np.random.default_rng(0).random((1500, 12))
    fitted = kind(random_state=0).fit(values, (3 * values[:, 0]).astype(int))
    assert b"\xa5" * 8 not in pickle.dumps(fitted)
