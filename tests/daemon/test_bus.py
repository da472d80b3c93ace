import pytest

from iobt_edge.daemon.bus import EventBus
from iobt_edge.daemon.counters import ErrorCounter
from iobt_edge.events import Forgetting, SensorExpiry
from iobt_edge.journal import Entry, Erased

ERASED, EXPIRY = Erased(["door.lux"]), SensorExpiry(0, "door")


def test_subscribers_get_only_their_types_and_journal_entries_come_first():
    bus, received = EventBus(lambda: [ERASED], ErrorCounter("bug")), []
    bus.subscribe(SensorExpiry | Entry, received.append)
    bus.publish(Forgetting(0, "default", 1), EXPIRY)
    assert received == [ERASED, EXPIRY]


def test_a_failing_subscriber_is_counted_and_costs_the_others_nothing():
    errors, received = ErrorCounter("bug"), []
    bus = EventBus(lambda: [ERASED], errors)
    bus.subscribe(Erased, lambda _: 1 / 0)
    bus.subscribe(Erased | SensorExpiry, received.append)
    bus.publish(EXPIRY)
    assert (received, errors.counts) == ([ERASED, EXPIRY], {"event": 1})


def test_an_essential_subscribers_failure_is_raised_after_the_others_are_called():
    bus, received = EventBus(list, ErrorCounter("bug")), []
    bus.subscribe(Erased, lambda _: 1 / 0, essential=True)
    bus.subscribe(Erased | SensorExpiry, received.append)
    with pytest.raises(ZeroDivisionError):
        bus.publish(ERASED, EXPIRY)
    assert received == [ERASED, EXPIRY]
