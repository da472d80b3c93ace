import asyncio
from unittest.mock import ANY, Mock, call

import pytest

from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.handler import MessageHandler, QueuedLabel
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.engine import Engine
from iobt_edge.protocol import Label, Refusal
from iobt_edge.sources import Source
from tests.support.gateway import strict_bus

LABEL = "iobt/hall/label/default"
NATIVE = Source(preset="native")


class FakeEngine:
    """Records labels, and raises on readings as a bug would."""

    def __init__(self):
        self.labels = []

    def channels(self, sensor):
        return ()

    def observe(self, sensor, *details):
        raise IndexError(sensor)

    def label(self, task, label, time, via):
        self.labels.append(label)
        return []


def handler_for(engine, source=NATIVE, connection=None, check_room=lambda: None):
    outbox, topics = Outbox(), Topics("hall", "sensors")
    outbox.attach(connection)
    devices = DeviceTracker([source], engine, topics.node_prefix, period=1)
    contexts, bus = {"home/mode": ["door"]}, strict_bus()
    past = Mock(must_queue=lambda _: False)
    return MessageHandler(engine, bus, devices, outbox, topics, contexts, past, check_room, Mock())


def test_a_defect_in_handling_a_message_is_counted_and_goes_no_further():
    handler = handler_for(FakeEngine())
    handler.take_readings("sensors/door", b"1", 0.0, 0.0, old=False)
    assert handler.refused["readings"].counts == {"internal_error": 1}


@pytest.mark.parametrize(("flag", "cause"), [("waited", "waited"), ("readings_shed", "busy")])
def test_a_label_with_unknown_frames_teaches_nothing_but_ends_the_running_label(flag, cause):
    engine = FakeEngine()
    handler = handler_for(engine)
    handler.take_label(QueuedLabel(LABEL, b'{"value": "open", "for": 60}'))
    handler.take_label(QueuedLabel(LABEL, b'{"value": "shut", "for": 60}', **{flag: True}))
    assert engine.labels == [Label("open", duration=60), Label(None)]
    assert handler.refused["labels"].counts == {cause: 1}


def test_with_no_room_on_disk_a_label_is_refused_but_one_can_still_be_stopped():
    engine = FakeEngine()
    handler = handler_for(engine, check_room=Mock(side_effect=Refusal("not_saved", "full")))
    for payload in b"open", b"null":
        handler.take_label(QueuedLabel(LABEL, payload))
    assert (engine.labels, handler.refused["labels"].counts) == ([Label(None)], {"not_saved": 1})


def test_a_context_counts_in_any_spelling_and_though_it_is_retained():
    engine = Mock()
    handler = handler_for(engine)
    for payload in b"night", b'"night"', b'{"value": "night"}', b"":
        handler.take_readings("home/mode", payload, 0.0, 0.0, old=True)
    assert engine.set_context.mock_calls == [call("door", "night")] * 3
    assert handler.refused["contexts"].counts.total() == 1


def test_a_decoders_reply_is_published():
    connection = Mock()
    handler = handler_for(Engine(), Source(preset="sparkplug-b", rebirth=True), connection)
    data_without_a_birth = bytes.fromhex("1204 1002 5007 1801")  # alias 2 is 7; seq 1
    handler.take_readings("spBv1.0/mill/NDATA/line2", data_without_a_birth, 0.0, 0.0, old=False)
    connection.publish_nowait.assert_called_once_with("spBv1.0/mill/NCMD/line2", ANY, qos=0)


def test_the_engine_is_told_how_a_label_came():
    engine = Mock(**{"label.return_value": []})
    handler = handler_for(engine)
    handler.take_label(QueuedLabel(LABEL, b"open"))
    for via in "command", "page":
        asyncio.run(handler.teach("default", Label("shut"), via))
    assert [each.kwargs["via"] for each in engine.label.mock_calls] == ["topic", "command", "page"]
