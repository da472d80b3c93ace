"""Projecting frames onto two dimensions, for a scatter plot."""

import warnings

import numpy as np
from sklearn.decomposition import PCA, FastICA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import Isomap, LocallyLinearEmbedding

from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.numeric import pad_columns, standardised

NEIGHBOURS = 15
FARTHEST = 4  # deviations: a few wild readings would leave the rest in one dot
JITTER = 1e-3  # identical frames and constant features make these methods' matrices singular


def projected(view: str, values: Readings, classes: Indices) -> Reals:
    """A missing reading counts as the feature's mean."""
    points = standardised(values).astype(np.float64).clip(-FARTHEST, FARTHEST)
    points = pad_columns(points, 2, 0)
    points += np.random.default_rng(0).normal(0, JITTER, points.shape)
    neighbours = min(NEIGHBOURS, len(points) - 1)
    methods = {
        "pca": PCA(2, random_state=0),
        "lda": LinearDiscriminantAnalysis(),
        "ica": FastICA(2, random_state=0),
        "kernel-pca": KernelPCA(2, kernel="rbf", random_state=0),
        "isomap": Isomap(n_neighbors=neighbours),
        "lle": LocallyLinearEmbedding(n_neighbors=neighbours, eigen_solver="dense"),
    }
    if view == "lda" and len(set(classes)) == len(points):  # no class has a spread to compare
        view = "pca"
    with warnings.catch_warnings(action="ignore"):  # of clusters that no neighbour joins
        axes = methods[view].fit_transform(points, classes)
    if axes.shape[1] < 2:  # LDA finds one axis between two classes
        axes = np.hstack([axes, methods["pca"].fit_transform(points)])
    return np.asarray(axes[:, :2])
