import time

import numpy as np
import pytest

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.replay.clock import local_time_of


@pytest.fixture(autouse=True)
def five_hours_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EAST-5")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("cells", "as_written", "in_system_zone"),
    [
        (["2025-03-30 01:30"], [1.5], [1.5]),
        (["2025-03-30T01:30+01:00", "2025-03-30T03:30+02:00"], [1.5, 3.5], [5.5, 6.5]),
        (["1743298200"], [1.5], [6.5]),
        (["1743298200000"], [1.5], [6.5]),
        (["5400"], [np.nan], [np.nan]),
    ],
)
def test_hours_are_those_written_unless_they_are_for_a_daemon(
    tmp_path, cells, as_written, in_system_zone
):
    (path := tmp_path / "rows.csv").write_text("time,x\n" + "".join(f"{c},1\n" for c in cells))
    recording = Recording(path, kind=None)
    (block,) = recording.blocks()
    for system_zone, hours in (False, as_written), (True, in_system_zone):
        local = local_time_of(recording, system_zone)(block.times)
        np.testing.assert_array_equal(local % 86_400 / 3600, hours)


def test_row_numbers_give_no_clock(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\n1,2\n")
    assert local_time_of(Recording(path, kind=None, period=2e9)) is None
