"""A door and four sensors, played to a daemon in step with its frames."""

import json
import random
import time

from tests.support.daemon import ROOT

PREDICTION = f"{ROOT}/prediction/default"
LABEL = f"{ROOT}/label/default"
NOISE = {"best": 0.02, "second": 0.2, "third": 0.25}  # around 1 when open and 0 when shut


class Site:
    def __init__(self, probe, encode=json.dumps):
        self.probe = probe
        self.silent = set()
        self.clock_offset = 0.0  # of the daemon's clock from ours
        self._encode = encode
        self._rng = random.Random(0)

    def show(self, door, label=None):
        """Send one round of readings, and return the prediction for a frame that closed later."""
        levels = {name: self._rng.gauss(door == "open", noise) for name, noise in NOISE.items()}
        levels["idle"] = self._rng.random()
        for sensor, level in levels.items():
            if sensor not in self.silent:
                self.probe.publish(f"sensors/{sensor}", self._encode({"level": level}), qos=0)
        if label is not None:
            self.probe.publish(LABEL, label, qos=0)
        # The daemon has the readings by the time that the broker acknowledges a later message.
        self.probe.publish("delivered", b"")
        sent = time.time() + self.clock_offset
        return self.probe.wait(PREDICTION, lambda prediction: prediction["time"] > sent)

    def teach(self, rounds=80, labels=None):
        for door in self.doors(rounds):
            self.show(door, labels[door] if labels else door)

    def doors(self, rounds):
        return [self._rng.choice(["open", "shut"]) for _ in range(rounds)]

    def show_until(self, done, timeout=30):
        """Go on sending readings until a prediction satisfies `done`."""
        deadline = time.monotonic() + timeout
        while not done(prediction := self.show(*self.doors(1))):
            assert time.monotonic() < deadline, f"gave up at {prediction}"
        return prediction

    def accuracy(self, rounds=40, of="prediction"):
        """The door changes at random. After labels in long runs, only the `vote` follows that."""
        return sum(self.show(door)[of] == door for door in self.doors(rounds)) / rounds

    def latest(self, topic):
        return json.loads(self.probe.heard[f"{ROOT}/{topic}"][-1])

    def sensors_in_use(self):
        members = self.latest("selection/default")["members"]
        return {sensor for member in members for sensor in member["sensors"]}
