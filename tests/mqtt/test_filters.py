from itertools import product

from paho.mqtt.client import topic_matches_sub

from iobt_edge.mqtt.filters import Copies, widest


def test_a_filter_that_another_covers_is_dropped():
    assert widest(["a/+/c", "a/#", "a/#", "+/status", "b/status"]) == ["a/#", "+/status"]


def test_the_widest_of_any_two_filters_match_the_same_topics():
    def paths(*levels):
        return ["/".join(path) for depth in (1, 2, 3) for path in product(levels, repeat=depth)]

    def matched(filters):
        return set().union(*(matches[each] for each in filters))

    filters = [path for path in paths("a", "+", "#") if "#/" not in path]
    matches = {f: {t for t in paths("a", "b") if topic_matches_sub(f, t)} for f in filters}
    for pair in product(filters, repeat=2):
        assert matched(widest(pair)) == matched(pair), pair


def test_only_a_message_that_matches_two_filters_can_be_a_copy():
    copies = Copies(["a/#", "+/status"])
    assert [copies.is_copy("a/status", b"1", 0) for _ in range(4)] == [False, True, False, True]
    assert [copies.is_copy("a/level", b"1", 0) for _ in range(2)] == [False, False]
    assert [copies.is_copy("a/status", b"1", now) for now in (1, 2)] == [False, False]
