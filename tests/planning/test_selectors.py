"""What every method must do."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.fixed_ensemble import SubsetEnsemble
from iobt_edge.planning.information import exact_edges
from iobt_edge.planning.names import CRITERIA, METHODS
from iobt_edge.planning.selectors import selector
from iobt_edge.planning.strategies import subsets
from iobt_edge.protocol import Refusal
from tests.support.recordings import classes_in_runs, play, taught_until, telling

TELLING = {2, 5, 6}


@pytest.mark.parametrize("method", METHODS)
class TestInvariants:
    @pytest.mark.parametrize("numeric", [False, True])
    def test_it_finds_what_tells(self, method, numeric, make):
        size = 6 if method == "group-forward" else 3  # a sensor has two features
        assert set(selector(method, make(numeric=numeric)).select(size, np.ones(10))) >= TELLING

    def test_it_gives_the_size_asked_for_from_what_is_allowed(self, method, make):
        choose, weights = selector(method, make(120)).select, np.ones(10)
        weights[[2, 4]] = 0
        for size in 1, 6, 8, 10:
            chosen = choose(size, weights.copy())
            assert len(set(chosen)) == len(chosen) == min(size, 8)
            assert not {2, 4} & set(chosen)
        assert choose(3, np.zeros(10)) == []

    def test_neither_a_second_run_nor_units_change_it(self, method, make):
        data = make(120)
        rescaled = replace(data, values=data.values * np.float32(2.0) ** np.arange(10, dtype="f4"))
        first, second = (
            selector(method, each, 1).select(3, np.ones(10)) for each in (data, rescaled)
        )
        assert first == second

    def test_it_bears_a_handful_of_rows(self, method, make):
        data = make(4, seed=3)
        assert len(set(data.targets)) == 2
        assert len(selector(method, data).select(2, np.ones(10))) == 2


@pytest.mark.parametrize("method", ["mim", "mrmr", "jmi", "cmim"])
def test_the_classics_choose_what_skfeature_chooses_on_the_same_bins(method):
    from skfeature.function.information_theoretical_based import CMIM, LCSI
    from skfeature.utility.entropy_estimators import cmidd, midd

    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((300, 4))
    values = (hidden @ rng.standard_normal((4, 14)) + rng.standard_normal((300, 14))).astype("f4")
    classes = (hidden[:, 0] > 0) + 1 * (hidden[:, 1] * hidden[:, 2] > 0)
    data = Dataset([f"f{n}" for n in range(14)], values, classes.astype("f4"), "abc")
    bins = (values[:, :, None] > exact_edges(values)).sum(axis=2)
    ours = selector(method, data).select(6, np.ones(14))

    def lcsi(size, **weights):
        return list(LCSI.lcsi(bins, classes, mode="index", n_selected_features=size, **weights))

    if method == "cmim":
        assert ours == list(CMIM.cmim(bins, classes, mode="index", n_selected_features=6))
    elif method == "mim":
        assert ours == lcsi(6, beta=0, gamma=0)
    else:
        # It keeps its weights fixed, where the papers divide by the number chosen so far. So its
        # loop can give only the first two, and its estimators give the rest.
        gamma = method == "jmi"
        assert ours[:2] == lcsi(2, beta=1, gamma=gamma)
        for place in range(2, 6):
            chosen = bins.T[ours[:place]]
            scores = [
                midd(f, classes)
                - np.mean([midd(f, g) - gamma * cmidd(f, g, classes) for g in chosen])
                for f in bins.T
            ]
            assert ours[place] == max(set(range(14)) - set(ours[:place]), key=scores.__getitem__)


@pytest.mark.parametrize("method", ["saola", "cfs"])
def test_a_self_sizing_method_leaves_out_noise_and_copies(method, make):
    data = make(1000)
    data.values[:, 1] = data.values[:, 2]
    chosen = selector(method, data).select(None, np.ones(10))
    assert len(chosen) == 3
    assert set(chosen) - {1, 2} == {5, 6}


def test_osfsmi_keeps_one_feature_if_the_weakest_come_first():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=3000)
    values = np.column_stack([telling(rng, truth, noise) for noise in (2, 1, 0.5)]).astype("f4")
    data = Dataset(["a", "b", "c"], values, truth.astype("f4"), ["no", "yes"])
    assert selector("osfsmi", data).select(None, np.ones(3)) == [2]
    best_first = replace(data, values=values[:, ::-1].copy())
    assert len(selector("osfsmi", best_first).select(None, np.ones(3))) == 3


@pytest.mark.parametrize("method", CRITERIA)
def test_each_criterion_heals_live_within_the_limits(method):
    rng = np.random.default_rng(0)
    truth = classes_in_runs(rng, 700)
    columns = {f"{s}.{c}": telling(rng, truth, 0.2) for s in "abcde" for c in "xy"}
    columns["a.x"][500:] = columns["a.y"][500:] = np.nan
    outcome = play(columns, taught_until(truth, 400), method=method, sensors_per_member=2)
    assert outcome.accuracy(truth, slice(520, None)) > 0.95
    assert outcome.selection.tolerates >= 1
    assert max(len(member.sensors) for member in outcome.selection.members) <= 2


def test_the_daemon_and_the_default_method_do_without_scikit_learn():
    program = "import sys, iobt_edge.daemon.app, iobt_edge.planning.strategies; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"iobt_edge.selection.criteria" in loaded.stdout
    assert b"sklearn" not in loaded.stdout


class TestStrategies:
    @pytest.mark.parametrize("method", ["osfsmi-k", "sfs", "lasso"])
    @pytest.mark.parametrize(("size", "count"), [(3, 2), (3, 10), (6, 3), (8, 5)])
    def test_with_capped_overlap_no_sensor_is_in_every_subset(self, method, size, count, make):
        data = make()
        data.values[:, [0, 9]] = np.random.default_rng(1).random((len(data), 2))
        chosen = subsets(data, method, size, count)
        assert [len(set(subset)) for subset in chosen] == [size] * count
        assert not set.intersection(*({data.sensors[f] for f in subset} for subset in chosen))

    def test_by_default_every_subset_is_useful_and_none_waits_on_a_rare_reading(self, make):
        data = make()
        data.values[:-20, 8] = np.nan
        data.values[-20:, 8] = data.targets[-20:]
        chosen = subsets(data, "osfsmi-k", count=10)
        assert all(TELLING & set(subset) and not {0, 8, 9} & set(subset) for subset in chosen)
        assert SubsetEnsemble(data, chosen).tolerates >= 1

    def test_disjoint_subsets_share_no_sensor_and_end_when_none_is_left(self, make):
        data = make()
        chosen = subsets(data, "mim", 1, 10, "disjoint")
        assert sorted(data.sensors[feature] for (feature,) in chosen) == sorted(set(data.sensors))
        assert SubsetEnsemble(data, chosen).tolerates == 2  # three tell, and the rest only guess

    def test_bootstrap_subsets_differ_where_the_data_leave_doubt(self, make):
        chosen = [set(subset) for subset in subsets(make(1000), "mim", 4, 8, "bootstrap")]
        assert set.intersection(*chosen) == TELLING

    def test_a_floating_search_offers_its_near_best(self, make):
        chosen = [frozenset(subset) for subset in subsets(make(), "sffs", 3, 5, "near-best")]
        assert chosen[0] == TELLING
        assert len(set(chosen)) == 5
        with pytest.raises(Refusal, match="floating"):
            subsets(make(), "sfs", 3, 5, "near-best")


@pytest.mark.parametrize("method", ["bolasso", "fealect", "forest"])
def test_with_times_a_method_that_resamples_draws_whole_blocks(method, make, monkeypatch):
    from iobt_edge.planning import libraries

    data, drawn = make(500), []

    def spying(fit, place):
        def spy(*arguments, **options):
            drawn.append(arguments[place])
            return fit(*arguments, **options)

        return spy

    for name in "enet_path", "lars_path":
        monkeypatch.setattr(libraries, name, spying(getattr(libraries, name), 0))
    tree = libraries.DecisionTreeClassifier
    monkeypatch.setattr(tree, "fit", spying(tree.fit, 1))
    data.values[:] = np.arange(500)[:, None]  # so that any column shows which rows were drawn
    selector(method, replace(data, has_times=True)).select(3, np.ones(10))
    assert drawn
    for rows in drawn:
        steps = np.diff(rows[:, 0].reshape(-1, 10)) * np.arange(500).std()
        np.testing.assert_allclose(steps, 1, atol=1e-3)
