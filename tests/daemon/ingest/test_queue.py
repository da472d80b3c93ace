"""Overload, on a clock that moves only as the engine works."""

import pytest

from iobt_edge.daemon.ingest.handler import QueuedLabel
from iobt_edge.daemon.ingest.queue import MAX_DELAY, MAX_LABELS, MAX_WEIGHT, IngestQueue

QUIET = ["a", "b", "c"]
ROUND = 0.01  # seconds


class Gateway:
    """Takes `cost` seconds over each reading. A reading's payload is the round that sent it."""

    def __init__(self, cost, max_rate=10**9):
        self.now, self.cost = 0.0, cost
        self.sensors, self.latest, self.taken, self.lags, self.labels = {}, {}, [], [], []
        self.queue = IngestQueue(self, max_rate, clock=lambda: self.now)

    def take_readings(self, topic, payload, arrival, unix_now, old):
        self.now += self.cost
        self.sensors[topic] = topic.partition("/")[0]
        self.latest[topic] = payload
        self.taken.append(topic)
        self.lags.append(self.now - arrival)

    def take_label(self, label):
        self.now += 0.002
        self.labels.append((label, [self.latest.get(name) for name in QUIET]))

    def play(self, rounds, flood=lambda turn: (), label_every=10):
        for turn in range(rounds):
            for topic in [*QUIET, *flood(turn)]:
                self.queue.add_readings(topic, b"%d" % turn, self.now, False)
            if turn % label_every == 0:
                assert self.queue.add_label(QueuedLabel("label", b"%d" % turn))
            end = self.now + ROUND
            while self.now < end:
                self.queue.work()
                self.now += ROUND / 10


@pytest.mark.parametrize(
    "flood",
    [
        lambda turn: ["loud"] * 200,
        lambda turn: [f"loud/{channel}" for channel in range(200)],
        lambda turn: [f"loud/{turn}.{channel}" for channel in range(200)],
    ],
    ids=["one topic", "many topics", "ever new topics"],
)
@pytest.mark.parametrize(("cost", "max_rate"), [(0.0002, 10**9), (0.0, 2000)], ids=["cpu", "rate"])
def test_a_flood_costs_only_its_sender_and_labels_meet_their_readings(flood, cost, max_rate):
    gateway = Gateway(cost, max_rate)
    gateway.play(401, flood)
    queue = gateway.queue
    assert queue.shed > 40_000
    assert queue.shed + queue.readings + len(gateway.taken) == 401 * 203
    assert len(gateway.taken) <= max_rate * (gateway.now + 1)
    assert max(gateway.lags) < 3 * MAX_DELAY

    queue.finish()
    assert all(gateway.taken.count(name) == 401 for name in QUIET)
    assert len(gateway.labels) == 41
    for label, readings in gateway.labels:
        assert (label.readings_shed, readings) == (False, [label.payload] * 3)


def test_a_burst_that_is_soon_worked_off_loses_nothing():
    gateway = Gateway(cost=0.00001, max_rate=20_000)
    gateway.play(50, lambda turn: ["wave"] * 15_000 * (turn == 0))
    assert (gateway.queue.shed, gateway.queue.readings) == (0, 0)


def test_readings_are_not_shed_for_being_behind_labels():
    gateway = Gateway(cost=0.00001)
    for turn in range(MAX_LABELS):
        for name in QUIET:
            gateway.queue.add_readings(name, b"%d" % turn, 0.0, False)
        gateway.queue.add_label(QueuedLabel("label", b"%d" % turn))
    while gateway.queue.labels:
        gateway.queue.work()
        gateway.now += 0.02  # frames, jobs and other programs
    assert (gateway.queue.shed, len(gateway.labels)) == (0, MAX_LABELS)


def test_a_label_whose_readings_were_shed_is_marked_and_no_other_is():
    gateway = Gateway(cost=0, max_rate=100)
    gateway.play(300, label_every=1)
    gateway.queue.finish()
    right = [readings.count(label.payload) >= 2 for label, readings in gateway.labels]
    assert [not label.readings_shed for label, _ in gateway.labels] == right
    assert 0 < sum(right) < 300


def test_each_kind_has_its_own_bound():
    queue = Gateway(cost=0).queue
    large = bytes(2**20)
    for _ in range(100):
        queue.add_readings("wave", large, 0.0, False)
        assert queue.readings * len(large) <= MAX_WEIGHT
    admitted = [queue.add_label(QueuedLabel("label", b"1")) for _ in range(MAX_LABELS + 1)]
    assert admitted == [True] * MAX_LABELS + [False]
    assert queue.shed + queue.readings == 100
