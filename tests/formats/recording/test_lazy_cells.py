import random

import numpy as np
import pytest

from iobt_edge.formats.recording.lazy_cells import EDGE, MIN_LENGTH, LazyCells
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import Refusal


@pytest.mark.parametrize("count", [1, 2, EDGE, EDGE + 1, 2 * EDGE + 3])
def test_they_are_the_cells_of_the_split_line(count):
    cells = random.Random(count).choices(["", "1", "2,5", " on "], k=count)
    lazy = LazyCells(";".join(cells), ";")
    assert [lazy[place] for place in range(-count, count)] == cells + cells
    assert (len(lazy), list(lazy), lazy[1:]) == (count, cells, cells[1:])
    for stop in range(count + 1):
        for start in range(stop):
            assert lazy.joined(start, stop, "|") == "|".join(cells[start:stop])
    with pytest.raises(IndexError):
        lazy[count]


def test_a_wide_file_may_hold_gaps_words_and_mistakes_anywhere(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, MIN_LENGTH // 4)).round(3)
    rows = [[str(n), *map(str, row), "ab"[n % 2]] for n, row in enumerate(values)]
    rows[20][50], rows[21][60] = "", "n/a"
    values[20, 49] = values[21, 59] = np.nan
    header = ["time", *(f"s.c{n}" for n in range(values.shape[1])), "label"]

    def read(**options):
        (path := tmp_path / "wide.csv").write_text("\n".join(map(",".join, [header, *rows])))
        (block,) = Recording(path, options=ReadOptions(**options)).blocks()
        return block

    np.testing.assert_array_equal(read().values, values)
    np.testing.assert_array_equal(read(ignore=["s.c70"]).values, np.delete(values, 70, axis=1))
    assert (read().times.tolist(), read().labels) == ([*range(40)], [*"ab"] * 20)
    del rows[10][80]
    with pytest.raises(Refusal, match="line 12: the header has"):
        read()
