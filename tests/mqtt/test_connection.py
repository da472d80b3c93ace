import asyncio
from dataclasses import replace

import pytest

from iobt_edge.mqtt.broker import Tls
from iobt_edge.mqtt.connection import MAX_QUEUED, Broker, LinkError, Will, connect
from iobt_edge.protocol import Refusal
from tests.support.broker import needs_mosquitto


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mqtt://gateway", Broker("gateway", 1883)),
        ("MQTT://gateway:1884/", Broker("gateway", 1884)),
        ("mqtts://gateway", Broker("gateway", 8883, tls=Tls())),
        ("mqtt://[::1]:1884", Broker("::1", 1884)),
        ("mqtt://site:s3cret%2F@gateway", Broker("gateway", 1883, "site", "s3cret/")),
    ],
)
def test_a_url_is_read_and_shown_without_its_password(url, expected):
    broker = Broker.parse(url)
    assert broker == expected
    assert "s3cret" not in f"{broker} {broker!r}"


@pytest.mark.parametrize(
    "url",
    [
        "site:s3cret@gateway",
        "ws://site:s3cret@gateway",
        "mqtt://site:s3cret",
        "mqtt://site:s3cret@",
        "mqtt://site:s3cret@gateway:0",
        "mqtt://site:s3cret@gateway:70000",
        "mqtt://site:s3cret@gate..way",
        "mqtt://site:12/s3cret@gateway",
        "mqtt://site:s3cret#@gateway",
        "mqtt://site:[s3cret]@gateway",
    ],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(Refusal, match="mqtt://") as refusal:
        Broker.parse(url)
    assert "s3cret" not in str(refusal.value)
    assert refusal.value.__context__ is None


@pytest.mark.parametrize("qos", [0, 1])
def test_more_messages_than_the_queue_holds_arrive_in_order(broker, qos):
    sent = [b"%d" % number for number in range(MAX_QUEUED + 1)]

    async def round_trip():
        received = asyncio.Queue()
        async with connect(
            Broker.parse(broker.url), on_message=lambda _, payload, __: received.put_nowait(payload)
        ) as connection:
            await connection.subscribe({"count": qos})
            for payload in sent:
                await connection.publish("count", payload, qos=qos)
            return [await received.get() for _ in sent]

    assert asyncio.run(asyncio.wait_for(round_trip(), 30)) == sent


def test_the_queue_drops_what_does_not_fit_and_then_recovers(broker):
    async def flood():
        async with connect(Broker.parse(broker.url)) as connection:
            taken = sum(connection.publish_nowait("flood", b"1") for _ in range(2 * MAX_QUEUED))
            await connection.drain()
            return taken, connection.publish_nowait("flood", b"1")

    assert asyncio.run(flood()) == (MAX_QUEUED, True)


def test_leaving_publishes_the_will(broker, probe):
    async def visit():
        async with connect(Broker.parse(broker.url), will=Will("gone", b"true")):
            pass

    asyncio.run(visit())
    assert probe.wait("gone") is True


def test_a_lost_broker_raises_and_cannot_be_reached(broker):
    async def lose():
        async with connect(Broker.parse(broker.url)) as connection:
            broker.stop()
            await connection.watch()

    with pytest.raises(LinkError, match="lost"):
        asyncio.run(lose())
    with pytest.raises(LinkError, match=f"cannot reach {broker.url}"):
        asyncio.run(lose())


@needs_mosquitto
def test_filters_are_subscribed_eight_at_a_time(broker):
    async def subscribe():
        async with connect(Broker.parse(broker.url)) as connection:
            await connection.subscribe({f"wanted/{number}": 1 for number in range(20)})

    broker.restart("allow_anonymous true\nlog_type debug")
    asyncio.run(subscribe())
    _, *packets = broker.log.read_text().split("Received SUBSCRIBE")
    assert [packet.count("wanted/") for packet in packets] == [8, 8, 4]


@needs_mosquitto
def test_a_message_that_an_mqtt_5_broker_refuses_raises(broker, tmp_path):
    async def publish(topic):
        async with connect(replace(Broker.parse(broker.url), mqtt5=True)) as connection:
            await connection.publish(topic, b"1", qos=1)
            await connection.drain()

    (acl := tmp_path / "acl").write_text("topic write allowed\n")
    broker.restart(f"allow_anonymous true\nacl_file {acl}")
    asyncio.run(publish("allowed"))  # "no matching subscribers" is no refusal
    with pytest.raises(LinkError, match="refused a message on denied: Not authorized"):
        asyncio.run(publish("denied"))


@needs_mosquitto
@pytest.mark.parametrize("mqtt5", [False, True])
@pytest.mark.parametrize("lack", ["retain_available false", "max_qos 0"])
def test_a_broker_without_retain_or_qos_1_is_explained(broker, lack, mqtt5):
    async def start():
        address = replace(Broker.parse(broker.url), mqtt5=mqtt5)
        async with connect(address, will=Will("status", b"offline")) as connection:
            await connection.subscribe({"label": 1})

    broker.restart(f"allow_anonymous true\n{lack}")
    with pytest.raises(LinkError, match="needs retained messages and QoS 1") as failure:
        asyncio.run(start())
    assert "TLS" not in str(failure.value)
