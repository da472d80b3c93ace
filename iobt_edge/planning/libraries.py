"""Selectors that call scikit-learn and fast-select. Each gives a score to every feature."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import enet_path, lars_path
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from iobt_edge.kernels import Indices, Reals
from iobt_edge.numeric import standardised
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import strata

ROWS = 2000  # the most that a fit sees, evenly spread
PENALTIES = 40  # steps along a regularisation path
RESAMPLES = 32
FEALECT_SHARE = 0.75  # of the rows, in each subsample
TREES, LEAVES, SUBSPACE = 64, 32, 0.25
NEWCOMER = 0.5  # multiplies the gain of a feature that no tree has used yet

Scorer = Callable[[Dataset, int, np.random.Generator], Reals]


def scores(name: str, data: Dataset, size: int, seed: int) -> Reals:
    """A missing reading counts as the feature's mean."""
    data = data[:: -(-len(data) // ROWS)]
    with warnings.catch_warnings(action="ignore"):  # of constant features, and of slow paths
        found = _SCORERS[name](data, size, np.random.default_rng(seed))
    return np.nan_to_num(found, nan=0.0, posinf=1e30)


def _inputs(data: Dataset) -> Reals:
    return standardised(data.values).astype(np.float64)


def _outputs(data: Dataset) -> Reals:
    """A column for each class, or one of numbers."""
    column = data.targets[:, None]
    outputs = 1.0 * (column == np.unique(column)) if data.classes else column
    return standardised(outputs).astype(np.float64)


def _bootstrap(data: Dataset, rng: np.random.Generator) -> Indices:
    """Rows drawn with replacement: in blocks if the recording has times, and otherwise singly."""
    if not data.has_times:
        return rng.integers(len(data), size=len(data))
    blocks = data.blocks()
    return np.concatenate([blocks[block] for block in rng.integers(len(blocks), size=len(blocks))])


def _subsample(data: Dataset, share: float, rng: np.random.Generator) -> Indices:
    """The same without replacement, for a `share` of the rows."""
    if not data.has_times:
        return rng.permutation(len(data))[: max(int(share * len(data)), 2)]
    blocks = data.blocks()
    drawn = rng.permutation(len(blocks))[: max(int(share * len(blocks)), 2)]
    return np.concatenate([blocks[block] for block in drawn])


def _f_score(data: Dataset, *_: object) -> Reals:
    return np.asarray((f_classif if data.classes else f_regression)(_inputs(data), data.targets)[0])


def _relieff(data: Dataset, *_: object) -> Reals:
    from fast_select import ReliefF  # it compiles its kernels, which takes seconds

    relief = ReliefF(1, n_neighbors=min(10, len(data) - 1), backend="cpu")
    return np.asarray(relief.fit(_inputs(data), strata(data)).feature_importances_, np.float64)


def _path(inputs: Reals, outputs: Reals, lasso_share: float) -> Reals:
    """By feature and falling penalty, the size of its coefficients."""
    inputs, outputs = inputs - inputs.mean(axis=0), outputs - outputs.mean(axis=0)
    path = enet_path(
        inputs, outputs, l1_ratio=lasso_share, eps=0.02, alphas=PENALTIES, tol=1e-3, max_iter=100
    )
    return np.asarray(np.linalg.norm(path[1], axis=0))


def _penalised(lasso_share: float) -> Scorer:
    def score(data: Dataset, size: int, _: object) -> Reals:
        """Rank by coefficient where the path first has `size` features, then by order of entry."""
        path = _path(_inputs(data), _outputs(data), lasso_share)
        sizes = path[:, _reaching(path, size)]
        later = np.count_nonzero(path, axis=1) / PENALTIES
        return np.asarray(np.where(sizes > 0, 1 + sizes / (sizes.max() or 1), later))

    return score


def _reaching(path: Reals, size: int) -> int:
    enough = np.count_nonzero(path, axis=0) >= size
    return int(enough.argmax()) if enough.any() else -1


def _bolasso(data: Dataset, size: int, rng: np.random.Generator) -> Reals:
    """Bolasso (Bach, 2008): how often a feature is among a bootstrap LASSO's `2 * size`."""
    inputs, outputs, total = _inputs(data), _outputs(data), np.zeros(len(data.features))
    for _ in range(RESAMPLES):
        rows = _bootstrap(data, rng)
        path = _path(inputs[rows], outputs[rows], 1.0)
        sizes = path[:, _reaching(path, 2 * size)]
        total += (sizes > 0) + sizes / (sizes.sum() or 1) / RESAMPLES
    return total


def _fealect(data: Dataset, size: int, rng: np.random.Generator) -> Reals:
    """FeaLect (Zare et al., 2013): each k-feature model on a LARS path gives 1/k to each."""
    inputs, outputs, total = _inputs(data), _outputs(data), np.zeros(len(data.features))
    for turn in range(max(RESAMPLES, outputs.shape[1])):
        rows = _subsample(data, FEALECT_SHARE, rng)
        x, y = inputs[rows], outputs[rows, turn % outputs.shape[1]]
        path = lars_path(x - x.mean(axis=0), y - y.mean(), method="lasso", max_iter=3 * size)
        used = path[2] != 0
        total += (used / used.sum(axis=0).clip(1)).sum(axis=1)
    return total


def _forest(data: Dataset, _: int, rng: np.random.Generator) -> Reals:
    """A regularised forest: gain in trees on random subspaces, with a penalty on new features."""
    inputs, features = _inputs(data), len(data.features)
    gains = np.zeros(features)
    kind = DecisionTreeClassifier if data.classes else DecisionTreeRegressor
    for _ in range(TREES):
        used = gains > 0
        subspace = np.flatnonzero(rng.random(features) < np.where(used, 2 * SUBSPACE, SUBSPACE))
        if len(subspace):
            rows = _bootstrap(data, rng)
            tree = kind(max_leaf_nodes=LEAVES, random_state=int(rng.integers(2**31)))
            tree.fit(inputs[np.ix_(rows, subspace)], data.targets[rows])
            gain = tree.tree_.compute_feature_importances(normalize=False)
            threshold = gain[used[subspace]].mean() if used[subspace].any() else 0.0
            gain = np.where(used[subspace], gain, NEWCOMER * gain)
            gains[subspace] += gain * (used[subspace] | (gain > threshold))
    return gains


_SCORERS: dict[str, Scorer] = {
    "f-score": _f_score,
    "relieff": _relieff,
    "lasso": _penalised(1.0),
    "elastic-net": _penalised(0.5),
    "bolasso": _bolasso,
    "fealect": _fealect,
    "forest": _forest,
}
