"""Opens a paho client that reads only the packets which our PublishParser leaves to it."""

import ssl
from secrets import token_hex
from typing import NamedTuple

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from iobt_edge.mqtt.broker import Broker
from iobt_edge.mqtt.publish_parser import PublishParser
from iobt_edge.protocol import Refusal

SESSION_EXPIRY = 30 * 86_400  # seconds. Unless told, MQTT 5 ends a session with its connection
REQUIREMENTS = (
    "iobt-edge needs retained messages and QoS 1: "
    "turn them on, or bridge this broker to a local one"
)

# MQTT 5 reason codes
UNSPECIFIED_ERROR, SESSION_TAKEN_OVER = 0x80, 0x8E
RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED = 0x9A, 0x9B


class LinkError(ConnectionError):
    """The broker cannot be reached, refused us, or is gone."""


class ClosedEarly(LinkError):
    """The broker closed the connection without answering our CONNECT."""


class ConnectionLost(LinkError):
    """The broker had accepted the connection."""


class SessionTakenOver(ConnectionLost):
    """An MQTT 5 broker said that another client has connected with our client id."""


class Will(NamedTuple):
    """A retained message that is published when a connection ends, however it ends."""

    topic: str
    payload: bytes


class PahoClient(Client):
    """Every use of paho's private attributes is in this class."""

    parser: PublishParser

    def limit_in_flight(self, messages: int) -> None:
        """paho ignores MQTT 5's Receive Maximum, and has no way to set it once connected."""
        self._max_inflight_messages = messages

    def _sock_recv(self, bufsize: int) -> bytes:
        if not (packets := self.parser.others):
            raise BlockingIOError
        taken = bytes(packets[:bufsize])
        del packets[:bufsize]
        return taken


def open_client(
    broker: Broker, client_id: str | None, persistent: bool, will: Will | None
) -> PahoClient:
    """Send CONNECT, or raise `LinkError`. It blocks. The CONNACK is read later."""
    client = PahoClient(
        CallbackAPIVersion.VERSION2,
        client_id=client_id or f"iobt{token_hex(8)}",
        clean_session=None if broker.mqtt5 else not persistent,
        protocol=MQTTv5 if broker.mqtt5 else MQTTv311,
        reconnect_on_failure=False,  # or paho would fall back to MQTT 3.1, blocking the loop
        manual_ack=True,
    )
    client.parser = PublishParser(broker.mqtt5)
    client.max_inflight_messages = 0  # no second queue inside paho: Connection has the bound
    if will:
        client.will_set(*will, qos=1, retain=True)
    address = broker.host, broker.port, broker.keepalive
    try:
        client.username_pw_set(*broker.login())
        if broker.tls:
            client.tls_set_context(broker.tls.context())
        if broker.mqtt5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = SESSION_EXPIRY if persistent else 0
            client.connect(*address, clean_start=not persistent, properties=properties)
        else:
            client.connect(*address)
    except Refusal as unusable_file:
        raise LinkError(str(unusable_file)) from None
    except ssl.SSLCertVerificationError as error:
        why = error.verify_message.rstrip(".")
        advice = "Check tls_ca, the host's name in broker, and this machine's clock"
        raise LinkError(f"the certificate of {broker} is not trusted: {why}. {advice}") from None
    except OSError as error:
        raise LinkError(f"cannot reach {broker}: {explain(error)}") from None
    if client.socket() is None:
        raise ClosedEarly(explain_early_close(broker))
    return client


def explain(error: OSError) -> str:
    if isinstance(error, ssl.SSLError) and error.reason:
        return f"TLS failed: {error.reason.lower().replace('_', ' ')}"
    return error.strerror or str(error)


def explain_early_close(broker: Broker) -> str:
    """The likely reason why a broker closed the connection without a CONNACK."""
    guess = "a client certificate (tls_cert)" if broker.tls else "TLS (mqtts://)"
    return f"{broker} closed the connection before accepting it; it may want {guess}"


def explain_refused_connection(code: ReasonCode) -> str:
    unsupported = code.value in (RETAIN_NOT_SUPPORTED, QOS_NOT_SUPPORTED)
    return f"the broker refused the connection: {code}" + f". {REQUIREMENTS}" * unsupported


def check_grant(topic: str, qos: int, grant: ReasonCode) -> None:
    """Raise `LinkError` unless the broker granted a subscription as it was asked for."""
    if grant.is_failure:
        raise LinkError(f"the broker refused a subscription to {topic}: check its ACL")
    if grant.value < qos:
        raise LinkError(f"the broker grants only QoS 0 on {topic}. {REQUIREMENTS}")
