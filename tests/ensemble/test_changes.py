"""Since when a class has been predicted, and when it changes."""

from itertools import pairwise

import numpy as np
import pytest

from iobt_edge.ensemble.changes import ChangeTracker
from iobt_edge.events import ClassChange, Prediction
from iobt_edge.protocol import Label
from tests.support.gateway import Gateway
from tests.support.recordings import classes_in_runs, engine_with, play, taught_until, telling


def follow(letters, hold=None):
    """Each letter is a frame's class, and a dot a frame with none. Frames are a second apart."""
    tracker, since, changes = ChangeTracker(period=1), [], []
    for time, letter in enumerate(letters):
        if found := tracker.follow(None if letter == "." else letter, time, hold):
            changes.append((time, found.ended.name, found.begun.name))
        since.append(tracker.since)
    return since, changes


@pytest.mark.parametrize(
    ("letters", "changes"),
    [
        ("..aaaa", []),
        ("aaaabba", [(4, "a", "b"), (6, "b", "a")]),
        ("aaaa...aaaa", []),
        ("aaaa..bbbb", [(8, "a", "b")]),
        ("aaaa..bbaaaa", []),
        ("bbaaaa", []),
        ("aaaa.b.b.b.b", [(9, "a", "b")]),
    ],
)
def test_neither_a_start_nor_a_silence_nor_a_blip_just_after_one_is_a_change(letters, changes):
    assert follow(letters)[1] == changes


def test_a_class_that_is_held_longer_also_settles_for_longer():
    assert follow("aaaaaaaa.bbbbbaaaa", hold=5)[1] == []


def test_since_outlasts_a_silence_and_a_blip_just_after_it():
    assert follow("aaa.baacc")[0] == [0, 0, 0, None, 4, 0, 0, 7, 7]


def test_the_changes_form_a_chain():
    rng = np.random.default_rng(0)
    letters = "".join(np.repeat(rng.choice([*"abc."], 250), rng.integers(1, 5, 250)))
    whole = follow(letters)
    assert len(whole[1]) > 20
    assert all(first[2] == second[1] for first, second in pairwise(whole[1]))


class TestInTheEngine:
    def played(self, **options):
        rng = np.random.default_rng(0)
        truth = classes_in_runs(rng, 900)
        columns = {name: telling(rng, truth, 0.3) for name in "abc"}
        return play(columns, taught_until(truth, 600), **options)

    def test_a_change_follows_the_first_prediction_of_its_class(self):
        events = self.played().of(Prediction | ClassChange)
        places = [place for place, event in enumerate(events) if isinstance(event, ClassChange)]
        assert len(places) > 20
        for place in places[1:]:  # the first may have waited for the answers to settle
            *_, before, first = (e for e in events[:place] if isinstance(e, Prediction))
            change = events[place]
            assert (change.old, change.new) == (before.prediction, first.prediction)
            assert (change.seq, change.time, change.time) == (first.seq, first.time, first.since)
            assert change.lasted == first.since - before.since

    def test_changes_and_their_reasons_are_the_same_for_any_size_of_block(self):
        whole, single = (self.played(block=size).of(Prediction | ClassChange) for size in (900, 1))
        assert whole == single

    def test_with_no_hold_the_prediction_is_the_vote(self):
        assert all(line.prediction == line.vote for line in self.played(hold=0).predictions)

    def test_a_hold_delays_the_prediction_but_not_the_vote(self):
        lines = self.played(hold=5).predictions
        firsts = [row for row in range(600, 900) if lines[row].since == lines[row].time]
        assert firsts
        assert all(lines[row - 4].prediction != lines[row].prediction for row in firsts)
        assert all(lines[row - 4].vote == lines[row].prediction for row in firsts)

    def test_a_number_has_a_vote_but_no_since_and_no_changes(self):
        outcome = self.played(kind="regression")
        assert isinstance(outcome.predictions[-1].vote, float)
        assert {line.since for line in outcome.predictions} == {None}
        assert not outcome.of(ClassChange)

    def test_another_context_is_a_change_only_if_it_answers_otherwise(self):
        engine = engine_with(context="site/mode", contexts=("day", "night"))
        rng, clock = np.random.default_rng(0), iter(range(1000))

        def show(context, level, label=None):
            engine.set_context("default", context)
            changes = []
            for _ in range(8):
                now = next(clock)
                engine.observe("light", {"x": level + 0.05 * rng.standard_normal()})
                changes += [e for e in engine.tick(now) if isinstance(e, ClassChange)]
                if label:
                    engine.label("default", Label(label), now)
            return [(change.old, change.new) for change in changes]

        for context, bright in [("day", "sun"), ("night", "lamp")] * 5:
            show(context, 0, "dark")
            show(context, 1, bright)
        show("day", 0)
        assert show("night", 0) == []
        assert show("night", 1) == [("dark", "lamp")]
        assert show("day", 1) == [("lamp", "sun")]


class TestAcrossCommandsAndRestarts:
    @pytest.fixture
    def gateway(self, tmp_path):
        gateway = Gateway(tmp_path)
        gateway.live(100, labels=True)
        gateway.live(10, doors=["open"])
        gateway.events.clear()
        return gateway

    def changes(self, gateway, door):
        gateway.live(10, doors=[door])
        return [(e.old, e.new) for e in gateway.events if isinstance(e, ClassChange)]

    def test_a_restart_announces_nothing_until_the_class_changes(self, gateway):
        gateway = gateway.restarted()
        assert self.changes(gateway, "open") == []
        assert self.changes(gateway, "shut") == [("open", "shut")]

    def test_a_class_goes_on_through_a_restore(self, gateway):
        since = gateway.engine.prediction().since
        gateway.command("restore", name=gateway.command("snapshot")["name"])
        assert self.changes(gateway, "open") == []
        assert gateway.engine.prediction().since == since

    def test_a_change_during_a_restore_is_not_lost(self, gateway):
        gateway.command("restore", name=gateway.command("snapshot")["name"])
        assert self.changes(gateway, "shut") == [("open", "shut")]

    def test_a_new_name_is_no_change(self, gateway):
        gateway.command("rename-class", old="open", new="wide")
        assert self.changes(gateway, "open") == []
        assert self.changes(gateway, "shut") == [("wide", "shut")]

    def test_the_first_class_after_a_reset_is_no_change(self, gateway):
        gateway.command("reset", task="default")
        gateway.live(10, labels=True, doors=["shut"])
        assert self.changes(gateway, "shut") == []
        assert gateway.engine.prediction().prediction == "shut"
