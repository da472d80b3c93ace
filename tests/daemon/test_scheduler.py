from iobt_edge.daemon.scheduler import next_slot


def test_a_frame_a_little_late_does_not_move_the_next():
    assert next_slot(1000, elapsed=100.03, period=0.1) == 1001


def test_slots_missed_in_a_stall_are_skipped():
    assert next_slot(3, elapsed=60.2, period=1) == 61
    assert next_slot(3, elapsed=60.9, period=1) == 62
