from unittest.mock import ANY, Mock, call

import pytest

from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.handler import MessageHandler
from iobt_edge.daemon.ingest.shedding import WaitingLabel
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.protocol import Label, Refusal
from iobt_edge.sources import Source

LABEL = "iobt/hall/label/default"
NATIVE = Source(preset="native")


class NotingEngine:
    """Notes labels, and fails on readings as a defect would."""

    def __init__(self):
        self.labels = []

    def observe(self, sensor, *details):
        raise IndexError(sensor)

    def label(self, task, label, time):
        self.labels.append(label)
        return []


def inbox_of(engine, source=NATIVE, link=None, check_room=lambda: None):
    outbox, topics = Outbox(), Topics("hall", "sensors")
    outbox.attach(link)
    feeds = DeviceTracker([source], engine, topics.own_prefix, period=1)
    return MessageHandler(engine, feeds, outbox, topics, {"home/mode": ["door"]}, list, check_room)


def test_a_defect_in_handling_a_message_is_counted_and_goes_no_further():
    inbox = inbox_of(NotingEngine())
    inbox.take_readings("sensors/door", b"1", 0.0, 0.0, old=False)
    assert inbox.refused_readings.counts == {"internal_error": 1}


@pytest.mark.parametrize(("doubt", "cause"), [("waited", "waited"), ("orphaned", "busy")])
def test_a_label_with_unknown_frames_teaches_nothing_but_ends_the_running_label(doubt, cause):
    engine = NotingEngine()
    inbox = inbox_of(engine)
    inbox.take_label(WaitingLabel(LABEL, b'{"value": "open", "for": 60}'))
    inbox.take_label(WaitingLabel(LABEL, b'{"value": "shut", "for": 60}', **{doubt: True}))
    assert engine.labels == [Label("open", duration=60), Label(None)]
    assert inbox.refused_labels.counts == {cause: 1}


def test_with_no_room_on_disk_a_label_is_refused_but_one_can_still_be_stopped():
    engine = NotingEngine()
    inbox = inbox_of(engine, check_room=Mock(side_effect=Refusal("not_saved", "full")))
    for payload in b"open", b"null":
        inbox.take_label(WaitingLabel(LABEL, payload))
    assert (engine.labels, inbox.refused_labels.counts) == ([Label(None)], {"not_saved": 1})


def test_a_context_counts_in_any_spelling_and_though_it_is_retained():
    engine = Mock()
    inbox = inbox_of(engine)
    for payload in b"night", b'"night"', b'{"value": "night"}', b"":
        inbox.take_readings("home/mode", payload, 0.0, 0.0, old=True)
    assert engine.set_context.mock_calls == [call("door", "night")] * 3
    assert inbox.refused_contexts.counts.total() == 1


def test_a_decoders_reply_is_published():
    link = Mock()
    inbox = inbox_of(Mock(), Source(preset="sparkplug-b", rebirth=True), link)
    data_without_a_birth = bytes.fromhex("1204 1002 5007 1801")  # alias 2 is 7; seq 1
    inbox.take_readings("spBv1.0/mill/NDATA/line2", data_without_a_birth, 0.0, 0.0, old=False)
    link.publish_nowait.assert_called_once_with("spBv1.0/mill/NCMD/line2", ANY, qos=0)
