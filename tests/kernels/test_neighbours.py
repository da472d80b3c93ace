import numpy as np
import pytest

from iobt_edge.kernels.trust.neighbours import (
    HALF_DISTANCE,
    NEIGHBOURS,
    PART,
    WHOLE,
    find_neighbours,
)


def plain_error(frames, owners, row, sensor, peers, barred):
    """The least error among the nearest frame of each quarter, or NaN."""

    def difference(frame, owner):
        columns = (owners == owner) & ~np.isnan(row)
        return np.abs(frame - row)[columns].mean() if columns.any() else None

    def distance(frame):
        others = [difference(frame, owner) for owner in np.flatnonzero(peers) if owner != sensor]
        shares = [each / (each + HALF_DISTANCE) for each in others if each is not None]
        return sum(int(WHOLE * np.nan_to_num(share, nan=0.5)) for share in shares)

    if difference(frames[0], sensor) is None:
        return np.nan
    errors = []
    for quarter in np.array_split(np.arange(len(frames)), NEIGHBOURS):
        allowed = [f for f in frames[quarter[~barred[quarter]]] if difference(f, sensor) >= 0]
        errors += [difference(min(allowed, key=distance), sensor)] if allowed else []
    return min(errors, default=np.nan)


def search(frames, places, owners, rows, *how):
    parts = np.full((NEIGHBOURS, len(owners), PART), np.nan, np.float32)
    padded_places, size = np.zeros((NEIGHBOURS, PART), np.int32), len(frames) // NEIGHBOURS
    parts[..., :size] = frames.reshape(NEIGHBOURS, size, -1).swapaxes(1, 2)
    padded_places[:, :size] = places.reshape(NEIGHBOURS, size)
    starts = np.searchsorted(owners, np.arange(6))
    space = np.zeros(PART, np.float32), np.zeros((6, PART), np.int32)
    errors, closest = np.zeros((len(rows), 5), np.float32), np.zeros_like(rows)
    find_neighbours(parts, padded_places, starts, rows, *how, *space, errors, closest)
    return errors, closest


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_a_plain_search(seed):
    rng, owners = np.random.default_rng(seed), np.array([0, 0, 1, 3, 3, 3, 4])  # 2 has no channel
    frames, rows = (rng.standard_normal((size, 7)).astype(np.float32) for size in (32, 6))
    for values in frames, rows:
        values[rng.random(values.shape) < 0.1] = np.nan
    peers, wanted = np.array([1, 1, 1, 0, 1], bool), rng.random((6, 5)) < 0.9
    places, row_places, gap = rng.permutation(32), 5 * np.arange(6), [-1, 0, 3, 12, 20][seed]
    barred = abs(places - row_places[:, None]) <= gap
    errors, closest = search(frames, places, owners, rows, row_places, gap, peers, wanted)
    expected = [
        [plain_error(frames, owners, row, sensor, peers, bars) for sensor in range(5)]
        for row, bars in zip(rows, barred, strict=True)
    ]
    np.testing.assert_allclose(errors, np.where(wanted, expected, np.nan), rtol=1e-5)
    np.testing.assert_allclose(errors[:, 1], abs(closest - rows)[:, 2])
