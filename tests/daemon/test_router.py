from unittest.mock import Mock

from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.topics import Topics


class Lodger:
    """Claims the messages that say "mine"."""

    def __init__(self):
        self.subscriptions = {"home/status": 1, "iobt/hall/press/+": 0}
        self.offered = []

    def take(self, topic, payload, retained):
        self.offered.append((topic, payload, retained))
        return payload == b"mine"


def test_a_guest_is_offered_its_topics_alone_and_what_it_declines_goes_on():
    guest, backlog = Lodger(), Mock()
    router = Router(Topics("hall", "sensors"), ["#"], [], backlog, Mock(), Mock(), Mock(), guest)
    assert router.subscriptions.items() >= guest.subscriptions.items()
    its_own = [
        ("home/status", b"21", False),
        ("home/status", b"mine", True),
        ("iobt/hall/press/open", b"mine", False),
    ]
    router.route([("door", b"1", False), *its_own, ("door", b"mine", False)])
    assert guest.offered == its_own
    readings = [call.args[:2] for call in backlog.add_readings.mock_calls]
    assert readings == [("door", b"1"), ("home/status", b"21"), ("door", b"mine")]
    assert router.silent == []
