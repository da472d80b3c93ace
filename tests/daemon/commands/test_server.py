"""The queues of requests, with no broker. These commands need no engine."""

import asyncio

from iobt_edge.control.auth import Priority
from iobt_edge.control.keys import read_key
from iobt_edge.control.requests import encode_request
from iobt_edge.daemon.bus import ControlMessage
from iobt_edge.daemon.commands.runner import CommandRunner
from iobt_edge.daemon.commands.server import BUSY_BURST, MAX_WAITING, RequestServer
from iobt_edge.daemon.topics import Topics
from iobt_edge.settings import Settings
from tests.support.gateway import strict_bus


class Node:
    def __init__(self, folder, **settings):
        self.responses, self.taught = [], []
        self._key_file, self._bus = folder / "control.key", strict_bus()
        commands = CommandRunner(
            Settings(node="hall", **settings),
            load_settings=None,
            engine=None,
            bus=self._bus,
            writer=None,
            history=None,
            health=dict,
            site=None,
            teach=self._teach,
        )
        self.server = RequestServer(
            commands,
            self._key_file,
            Topics("hall", "sensors"),
            self._bus,
            send=lambda _, fields: self.responses.append(fields),
        )
        self.server.provide_key()

    async def _teach(self, _task, label, _via):
        self.taught.append(label.value)

    def request(self, command, payload, retained=False, waited=False):
        self._bus.publish(ControlMessage(f"iobt/hall/request/{command}", payload, retained, waited))

    def signed(self, command, **fields):
        return encode_request("hall", command, fields, read_key(self._key_file))

    def next_responses(self, count):
        async def serve():
            running = asyncio.create_task(self.server.run())
            while len(self.responses) < count:
                assert not running.done()
                await asyncio.sleep(0)

        self.responses.clear()
        asyncio.run(asyncio.wait_for(serve(), 30))
        return self.responses[:count]

    def nonces(self, count):
        for number in range(count):
            self.request("nonce", self.signed("nonce", id=number))
        return [response["result"]["nonce"] for response in self.next_responses(count)]


def test_a_button_releases_only_without_signatures_and_when_its_press_is_fresh(tmp_path):
    press = b'{"sensor": "door"}'
    signed = Node(tmp_path, home_assistant=True)
    signed.request("release-button", press)
    assert signed.next_responses(1)[0]["cause"] == "unknown_command"
    node = Node(tmp_path, home_assistant=True, commands="acl")
    node.request("release-button", press, retained=True)
    node.request("release-button", press, waited=True)
    node.request("release-button", b"door")
    assert [each["cause"] for each in node.next_responses(3)] == ["retained", "waited", "malformed"]


def test_a_flood_is_refused_within_bounds_and_signed_requests_go_first(tmp_path):
    node = Node(tmp_path)
    (nonce,) = node.nonces(1)
    copied = node.signed("nonce", id=0)
    node.responses.clear()
    flood = 3 * MAX_WAITING[Priority.OPEN]
    for number in range(flood):
        node.request("nonce", copied if number % 2 else b'{"id": 0}')
    assert {response["cause"] for response in node.responses} == {"busy"}
    assert BUSY_BURST - 1 <= len(node.responses) < flood - MAX_WAITING[Priority.OPEN]
    assert node.server.health()["queued"] == MAX_WAITING[Priority.OPEN]
    assert node.server.health()["refused"] == {"busy": flood - MAX_WAITING[Priority.OPEN]}

    node.request("nonce", node.signed("nonce", id="next"))
    node.request("label", node.signed("label", id="mine", nonce=nonce, value="open"))
    answered = [(response["id"], response["ok"]) for response in node.next_responses(3)]
    assert answered == [("mine", True), ("next", True), (0, True)]


def test_a_duplicate_is_answered_after_the_original_and_a_refused_change_stays_refused(tmp_path):
    node = Node(tmp_path)
    twice, kept = (
        node.signed("label", id=value, nonce=nonce, value=value)
        for value, nonce in zip(["twice", "kept"], node.nonces(2), strict=True)
    )
    for payload, retained in [(twice, False), (twice, False), (kept, True), (kept, False)]:
        node.request("label", payload, retained)
    causes = [response.get("cause") for response in node.next_responses(4)]
    assert causes == [None, "replayed", "retained", "replayed"]
    assert node.taught == ["twice"]


def test_a_label_that_waited_out_an_outage_needs_a_range(tmp_path):
    node = Node(tmp_path)
    for fields, nonce in zip([{}, {"start": 1, "end": 2}], node.nonces(2), strict=True):
        request = node.signed("label", id=1, nonce=nonce, value="open", **fields)
        node.request("label", request, waited=True)
    assert {response.get("cause") for response in node.next_responses(2)} == {"waited", None}
    assert node.taught == ["open"]


def test_a_key_that_cannot_be_written_stops_only_signed_commands(tmp_path):
    node = Node(tmp_path / "no such folder")
    node.request("pause", encode_request("hall", "pause", {"id": 1}, b"0" * 64))
    node.request("nonce", b'{"id": 2}')
    assert [response.get("cause") for response in node.next_responses(2)] == ["no_key", None]
