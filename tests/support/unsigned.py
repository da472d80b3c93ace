"""Seeded sequences of what a publisher with no key can send, and recovery from them."""

import random
import shutil
from contextlib import suppress
from typing import NamedTuple

from iobt_edge.journal import MIN_SEQ
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import TaskSettings
from tests.support.gateway import NOISE, Gateway

DOORS = ("shut", "open", "ajar")
TASKS = {"default": TaskSettings(memory=256)}  # so that a flood overflows the journal many times


class Trial(NamedTuple):
    taught: float  # accuracies
    attacked: float
    recovered: dict[str, float]  # by remedy
    relearned: bool


def wrong_labels(gateway, rng):
    gateway.live(300, dict(zip(DOORS, rng.sample(DOORS, 3), strict=True)), DOORS)


def ranged_label(gateway, rng):
    gateway.show("shut")
    gateway.teach("default", Label(rng.choice(DOORS), start=gateway.now - 2000, end=gateway.now))


def running_label(gateway, rng):
    gateway.teach("default", Label(rng.choice([*DOORS, "junk"]), duration=3600))
    gateway.live(200, doors=DOORS)


def flood(gateway, rng):
    """Ranged labels of many classes, with a day's pause after each, which rotates the snapshots."""
    gateway.live(200, doors=DOORS)
    for _ in range(12):
        gateway.show("shut")
        value = rng.choice([*DOORS, f"junk {rng.randrange(20)}"])
        gateway.teach("default", Label(value, start=gateway.now - 600, end=gateway.now))
        gateway.ahead += 90_000
        gateway.save()


def offset_readings(gateway, rng):
    offset = rng.choice([-5, 1, 5])
    gateway.faults[rng.choice(list(NOISE))] = lambda level: level + offset
    gateway.live(rng.choice([0, 200, 200]), doors=DOORS)  # it is flagged only while unlabelled
    gateway.live(720, labels=True, doors=DOORS)


def forged_readings(gateway, rng):
    gateway.faults[rng.choice(list(NOISE))] = lambda _: rng.uniform(0, 4)
    for frame in range(200):
        door = DOORS[frame // 5 % 3]
        gateway.engine.observe("forged", {"level": DOORS.index(door)})
        gateway.engine.observe(f"passing-{rng.random()}", {"level": 1})
        gateway.show(door, rng.choice(DOORS))


def restart(gateway, _):
    return gateway.restarted(politely=False)


STEPS = wrong_labels, ranged_label, running_label, flood, offset_readings, forged_readings, restart


def recovery_trial(folder, seed):
    """No snapshot is asked for. Each remedy is tried on its own copy of the state."""
    rng, gateway = random.Random(seed), Gateway(folder, tasks=TASKS)
    gateway.live(rng.choice([300, 900]), labels=True, doors=DOORS)
    for _ in range(2):
        gateway.save()
        gateway.ahead += 10
    gateway.live(1500, doors=DOORS)  # a quarantine lasts for at most half the site's age
    taught, start = gateway.accuracy(doors=DOORS), gateway.unix_now + 0.5
    gateway.show("shut")
    for step in rng.choices(STEPS, k=4):
        with suppress(Refusal):
            gateway = step(gateway, rng) or gateway
        gateway.faults.clear()
        gateway.save()
    attacked = gateway.accuracy(doors=DOORS)
    gateway.do(gateway.writer.flush())
    relearned = bool(gateway.sql(f"SELECT 1 FROM masks WHERE since = {MIN_SEQ}"))

    copy = Gateway(shutil.copytree(folder, folder.with_suffix(".copy")), tasks=TASKS)
    copy.now, remedies = gateway.now, {"take-back": gateway, "restore": copy}
    if seed % 2:  # so that each remedy is tried both with and without a restart before it
        remedies = {"take-back": copy, "restore": gateway}
    remedies["take-back"].command("take-back", start=start, end="now", sent=True)
    remedies["restore"].command("restore", name=gateway.command("snapshots")[0]["name"])
    recovered = {remedy: node.accuracy(doors=DOORS) for remedy, node in remedies.items()}
    for node in remedies.values():
        node.abandon()
    return Trial(taught, attacked, recovered, relearned)
