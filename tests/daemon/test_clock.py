import time
from datetime import UTC, datetime

import numpy as np
import pytest

from iobt_edge.daemon.clock import local_time


@pytest.mark.parametrize(
    ("now", "local"),
    [
        ("2025-03-30 00:59", "2025-03-30 01:59"),
        ("2025-03-30 01:01", "2025-03-30 03:01"),
        ("1970-01-01 00:05", None),
        ("2000-01-01 00:05", None),
    ],
)
def test_local_time_follows_summer_time_and_is_unknown_while_the_clock_is_unset(now, local):
    def seconds(text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() if text else np.nan

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        patch.setattr(time, "time", lambda: seconds(now))
        patch.setattr(time, "monotonic", lambda: 500.0)
        found = local_time(np.array([500.0]))
    time.tzset()
    np.testing.assert_array_equal(found, [seconds(local)])
