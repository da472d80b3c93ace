"""The queues of requests, with no broker. These commands do not reach the steward."""

import asyncio

from iobt_edge.control.auth import Priority
from iobt_edge.control.keys import read_key
from iobt_edge.control.requests import encode_request
from iobt_edge.daemon.commands.server import BUSY_BURST, MAX_WAITING, RequestServer
from iobt_edge.settings import Settings


class Desk:
    def __init__(self, folder):
        self.responses, self.taught = [], []
        self._folder = folder
        self.control = RequestServer(
            Settings(node="hall", state_dir=folder),
            load=None,
            steward=None,
            send=lambda _, fields: self.responses.append(fields),
            status=dict,
            teach=lambda _, label: self.taught.append(label.value),
            apply=None,
        )

    def signed(self, command, **fields):
        return encode_request("hall", command, fields, read_key(self._folder / "control.key"))

    def next_responses(self, count):
        async def serve():
            running = asyncio.create_task(self.control.run())
            while len(self.responses) < count:
                assert not running.done()
                await asyncio.sleep(0)

        self.responses.clear()
        asyncio.run(asyncio.wait_for(serve(), 30))
        return self.responses[:count]

    def nonces(self, count):
        for number in range(count):
            self.control.take("nonce", self.signed("nonce", id=number), False)
        return [response["result"]["nonce"] for response in self.next_responses(count)]


def test_a_flood_is_refused_within_bounds_and_signed_requests_go_first(tmp_path):
    desk = Desk(tmp_path)
    (nonce,) = desk.nonces(1)
    overheard = desk.signed("nonce", id=0)
    desk.responses.clear()
    flood = 3 * MAX_WAITING[Priority.OPEN]
    for number in range(flood):
        desk.control.take("nonce", overheard if number % 2 else b'{"id": 0}', False)
    assert {response["cause"] for response in desk.responses} == {"busy"}
    assert BUSY_BURST - 1 <= len(desk.responses) < flood - MAX_WAITING[Priority.OPEN]
    assert desk.control.health()["queued"] == MAX_WAITING[Priority.OPEN]
    assert desk.control.health()["refused"] == {"busy": flood - MAX_WAITING[Priority.OPEN]}

    desk.control.take("nonce", desk.signed("nonce", id="next"), False)
    desk.control.take("label", desk.signed("label", id="mine", nonce=nonce, value="open"), False)
    answered = [(response["id"], response["ok"]) for response in desk.next_responses(3)]
    assert answered == [("mine", True), ("next", True), (0, True)]


def test_a_duplicate_is_answered_after_the_original_and_a_refused_change_stays_refused(tmp_path):
    desk = Desk(tmp_path)
    twice, kept = (
        desk.signed("label", id=value, nonce=nonce, value=value)
        for value, nonce in zip(["twice", "kept"], desk.nonces(2), strict=True)
    )
    for payload, retained in [(twice, False), (twice, False), (kept, True), (kept, False)]:
        desk.control.take("label", payload, retained)
    causes = [response.get("cause") for response in desk.next_responses(4)]
    assert causes == [None, "replayed", "retained", "replayed"]
    assert desk.taught == ["twice"]


def test_a_label_that_waited_out_an_outage_needs_a_range(tmp_path):
    desk = Desk(tmp_path)
    for fields, nonce in zip([{}, {"start": 1, "end": 2}], desk.nonces(2), strict=True):
        request = desk.signed("label", id=1, nonce=nonce, value="open", **fields)
        desk.control.take("label", request, retained=False, waited=True)
    assert {response.get("cause") for response in desk.next_responses(2)} == {"waited", None}
    assert desk.taught == ["open"]


def test_a_key_that_cannot_be_written_stops_only_signed_commands(tmp_path):
    desk = Desk(tmp_path / "no such folder")
    desk.control.take("pause", encode_request("hall", "pause", {"id": 1}, b"0" * 64), False)
    desk.control.take("nonce", b'{"id": 2}', False)
    assert [response.get("cause") for response in desk.next_responses(2)] == ["no_key", None]
