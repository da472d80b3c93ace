import random

import pytest

from iobt_edge.control import nonces
from iobt_edge.control.nonces import LIFETIME, MAX_SPENT, Nonces
from iobt_edge.protocol import Refusal

SECOND = 10**9


def outcome(table, nonce):
    try:
        table.spend(nonce)
    except Refusal as refusal:
        return refusal.cause
    return "spent"


def test_a_nonce_works_once_within_its_lifetime_and_only_in_its_own_run():
    now = SECOND
    table, next_run = Nonces(lambda: now), Nonces(lambda: now)
    first, second = table.issue(), table.issue()
    assert outcome(next_run, first) == "unknown_nonce"
    now += (LIFETIME - 1) * SECOND
    assert [outcome(table, first), outcome(table, first)] == ["spent", "replayed"]
    now += 2 * SECOND
    assert outcome(table, second) == "expired"
    for renewed in (f"{now:016x}{second[16:]}", "", "é" * 48, first.upper()):
        assert outcome(table, renewed) == "unknown_nonce"


def test_a_flood_of_nonces_evicts_none():
    table = Nonces(lambda: SECOND)
    mine = table.issue()
    assert len({table.issue() for _ in range(5 * MAX_SPENT)}) == 5 * MAX_SPENT
    assert outcome(table, mine) == "spent"


@pytest.mark.parametrize("seed", range(3))
def test_none_is_spent_twice_however_many_have_been_forgotten(seed, monkeypatch):
    monkeypatch.setattr(nonces, "MAX_SPENT", 8)
    rng, now = random.Random(seed), SECOND
    table = Nonces(lambda: now)
    issued, spent = [], []
    for _ in range(3000):
        now += rng.choice([0, 1, SECOND // 10])
        issued.append(table.issue())
        nonce = rng.choice(issued[-rng.choice([3, 50]) :])
        if outcome(table, nonce) == "spent":
            spent.append(nonce)
    assert len(set(spent)) == len(spent) > 500
