"""Valid and invalid requests, and a wrapper for `ctl`."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from secrets import token_hex

from iobt_edge.cli.main import main
from iobt_edge.control.requests import encode_request
from tests.support.daemon import NODE, ROOT

ODD_VALUES = [
    *(None, True, 0, 3, -1, 0.5, 2**64, 10**400, float("nan"), float("inf"), 1e308),
    *("", "default", "open", "now", "10m", "9999-12-31", "0001-01-01", "9" * 400 + "w"),
    *("\x1b[2J", "\ud800", "a/#", "x" * 700, [], [1], {}, {"id": 1}),
]


def odd_fields(rng, command):
    fields = {key: rng.choice(ODD_VALUES) for key in command.fields if rng.random() < 0.6}
    if rng.random() < 0.2:
        fields[rng.choice(["id", "nonce", "signature", "y" * 700])] = rng.choice(ODD_VALUES)
    return {"id": 1} | fields


def mutate(rng, payload):
    at = rng.randrange(len(payload))
    new = rng.choice([b"", rng.randbytes(1), bytes([rng.choice(b'"{},: 0a')])])
    return payload[:at] + new + payload[at + rng.choice([0, 1, 1, 8]) :]


class Caller:
    """Sends raw MQTT requests to the test's daemon."""

    def __init__(self, probe, key=None):
        self.probe = probe
        self.key = key

    def send(self, command, payload, retain=False):
        """The response to these bytes."""
        topic = f"{ROOT}/response/{command}"
        self.probe.publish(f"{ROOT}/request/{command}", payload, retain)
        return self.probe.wait(topic, lambda response: response["id"] == json.loads(payload)["id"])

    def prepare(self, command, **arguments):
        """A request with a fresh nonce, not yet sent."""
        nonce = self.send("nonce", json.dumps({"id": token_hex(4)}))["result"]["nonce"]
        fields = {"id": token_hex(4), "nonce": nonce, **arguments}
        return encode_request(NODE, command, fields, self.key)


class Ctl:
    """Runs `iobt-edge ctl` with the same flags each time."""

    def __init__(self, *flags):
        self.flags = flags

    def run(self, *words):
        """The exit status, the output and the errors."""
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            try:
                status = main(["ctl", *map(str, [*self.flags, *words])])
            except SystemExit as stop:
                status = stop.code
        return status, out.getvalue(), err.getvalue()

    def text(self, *words):
        status, out, err = self.run(*words)
        assert status == 0, err
        return out

    def __call__(self, *words):
        return json.loads(self.text(*words, "--json"))

    def error(self, *words, status=2):
        outcome = self.run(*words)
        assert outcome[:2] == (status, ""), outcome
        return outcome[2]
