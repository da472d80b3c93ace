from structlog.testing import capture_logs

from iobt_edge.daemon.counters import LOG_BURST, LOG_INTERVAL, ErrorCounter


def test_a_flood_is_counted_in_full_and_logged_sparingly_without_hiding_other_causes():
    now = 0.0
    counter = ErrorCounter("reading refused", clock=lambda: now)
    with capture_logs() as lines:
        for _ in range(1000):
            counter.add("malformed")
        counter.add("too_deep")
        now += LOG_INTERVAL
        counter.add("malformed")
        counter.add("malformed")

    assert counter.counts == {"malformed": 1002, "too_deep": 1}
    assert [(line["cause"], line["count"]) for line in lines[LOG_BURST:]] == [
        ("too_deep", 1),
        ("malformed", 1001),
    ]
