import pytest

from iobt_edge.daemon.ingest.timestamps import PayloadClock
from iobt_edge.formats.devices.messages import Report
from iobt_edge.protocol import Refusal


def test_order_starts_afresh_when_both_clocks_are_set_back():
    clock, report = PayloadClock(max_age=60), Report("door", {"lux": 1.0})
    clock.in_order(10_000, report)
    with pytest.raises(Refusal, match="newer"):
        clock.in_order(9_990, report)
    assert clock.in_order(6_400, report) == report
    with pytest.raises(Refusal, match="newer"):
        clock.in_order(6_390, report)
