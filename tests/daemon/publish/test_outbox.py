"""Messages that must not be lost, through a real broker."""

import asyncio
import json
import tracemalloc

import pytest

from iobt_edge.daemon.publish.outbox import MAX_UNDELIVERED, Outbox
from iobt_edge.mqtt.connection import Broker, connect
from tests.support.client import Probe


async def use_one_connection(outbox, broker, until):
    async with connect(Broker.parse(broker.url)) as connection:
        outbox.attach(connection)
        flushing = asyncio.create_task(outbox.keep_flushing(connection))
        await until(connection)
        flushing.cancel()
    outbox.attach(None)


def received(probe, last):
    """Waits for a message, and for anything that was queued by then."""

    async def until(connection):
        await asyncio.to_thread(probe.wait, "change", {"n": last}.__eq__)
        await connection.drain()

    return until


@pytest.mark.parametrize("excess", [-MAX_UNDELIVERED + 3, 2])
def test_the_latest_messages_of_an_outage_are_delivered_once_and_in_order(broker, probe, excess):
    outbox, numbers = Outbox(), range(MAX_UNDELIVERED + excess)
    for number in numbers:
        outbox.deliver("change", {"n": number})
    asyncio.run(use_one_connection(outbox, broker, received(probe, numbers[-1])))
    assert [json.loads(each)["n"] for each in probe.heard["change"]] == [
        *numbers[-MAX_UNDELIVERED:]
    ]
    assert outbox.dropped == max(excess, 0)


def test_a_message_that_a_dying_broker_never_acknowledged_is_sent_again(broker):
    outbox = Outbox()

    async def send_to_a_dying_broker(connection):
        broker.freeze()
        outbox.deliver("change", {"n": 1})
        while not connection.queued:
            await asyncio.sleep(0)
        broker.restart()

    async def run():
        await use_one_connection(outbox, broker, send_to_a_dying_broker)
        with Probe(broker.port) as probe:
            await use_one_connection(outbox, broker, received(probe, 1))
        return probe.heard["change"]

    assert len(asyncio.run(run())) == 1


@pytest.mark.parametrize("keep", [Outbox.retain, Outbox.deliver])
def test_a_short_message_that_is_kept_takes_little_memory(keep):
    outbox = Outbox()
    tracemalloc.start()
    for number in range(500):
        keep(outbox, f"sensor/{number}", {"state": "trusted"})
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert taken < 500 * 1000
