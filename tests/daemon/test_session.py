from iobt_edge.daemon.session import MAX_RETRY, MIN_RETRY, Backoff


def test_waits_grow_to_a_limit_until_a_connection_lasts():
    backoff = Backoff()
    waits = [backoff.after(lasted=1) for _ in range(2000)]
    assert waits[0] <= MIN_RETRY
    assert all(MAX_RETRY / 2 <= wait <= MAX_RETRY for wait in waits[10:])
    assert backoff.after(lasted=3600) <= MIN_RETRY
