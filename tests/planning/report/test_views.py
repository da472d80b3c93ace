import numpy as np
import pytest

from iobt_edge.planning.report import VIEWS
from iobt_edge.planning.report.views import projected


@pytest.mark.parametrize("view", VIEWS)
def test_each_view_keeps_classes_apart_and_bears_gaps_ties_and_few_frames(view):
    classes = np.arange(80) % 2
    values = (classes[:, None] + np.random.default_rng(0).normal(0, 0.1, (80, 4))).astype("f4")
    values[0, 0], values[:, 3] = np.nan, 7
    points = projected(view, values, classes)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag([np.inf] * 80)
    assert np.mean(classes[distances.argmin(axis=1)] == classes) > 0.95
    for few in (classes[:4], np.arange(4)):
        points = projected(view, values[:4, 3:], few)
        assert points.shape == (4, 2)
        assert np.isfinite(points).all()
