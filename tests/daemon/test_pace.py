from iobt_edge.daemon.pace import FIRST_RETRY, LAST_RETRY, Backoff, next_beat


def test_a_frame_a_little_late_does_not_move_the_next():
    assert next_beat(1000, elapsed=100.03, period=0.1) == 1001


def test_beats_missed_in_a_stall_are_skipped():
    assert next_beat(3, elapsed=60.2, period=1) == 61
    assert next_beat(3, elapsed=60.9, period=1) == 62


def test_waits_grow_to_a_limit_until_a_connection_lasts():
    backoff = Backoff()
    waits = [backoff.after(lasted=1) for _ in range(2000)]
    assert waits[0] <= FIRST_RETRY
    assert all(LAST_RETRY / 2 <= wait <= LAST_RETRY for wait in waits[10:])
    assert backoff.after(lasted=3600) <= FIRST_RETRY
