"""The demo's six acts. Each does something to the site, and waits to see what the daemon does."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from iobt_edge.demo.faults import Fault
from iobt_edge.demo.screen import Screen
from iobt_edge.demo.site import LONGEST_SPELL, SHORTEST_SPELL, Condition
from iobt_edge.demo.stage import Payload, Stage
from iobt_edge.protocol import State, split_feature

ROUND = len(Condition) * (SHORTEST_SPELL + LONGEST_SPELL) // 2  # moments, on average
LESSON = 2 * ROUND  # labels: every condition is shown about twice


class Story:
    def __init__(self, stage: Stage, screen: Screen) -> None:
        self._stage = stage
        self._screen = screen

    async def tell(self) -> None:
        """Once the daemon has learned, a visitor who acts on the page ends the story."""
        with self._act("It learns"):
            await self._learn()
        self._stage.labelling = False
        rest = asyncio.create_task(self._tell_the_rest())
        visit = asyncio.create_task(self._stage.visited.wait())
        try:
            done, _ = await asyncio.wait([rest, visit], return_when=asyncio.FIRST_COMPLETED)
        finally:
            rest.cancel()
            visit.cancel()
        if rest in done:
            rest.result()
        else:
            self._screen.close("You have taken over on the page, so the story stops here.")

    async def _tell_the_rest(self) -> None:
        with self._act("The labels stop"):
            await self._stop_labels()
        best = best_sensor(self._selection)
        with self._act("It loses its best sensor"):
            survivors = await self._lose(best)
        with self._act("It heals"):
            await self._heal(best, survivors)
        with self._act("It takes the sensor back"):
            await self._take_back(best)
        with self._act("The sensor starts to lie"):
            await self._lie(best)

    async def _learn(self) -> None:
        stage, say = self._stage, self._screen.say
        say("It starts with no schema and no model. Labels say what the pump is doing.")
        stage.labelling = True
        await stage.until("keep predicting", lambda: stage.labels_sent >= LESSON)
        await stage.until("choose members", lambda: self._selection["members"])
        say(f"It found {len(stage.sensors)} sensors, and was given {stage.labels_sent} labels.")
        self._describe_members()

    async def _stop_labels(self) -> None:
        self._screen.say("It gets no more labels, from here to the end.")
        await self._watch_a_round()

    async def _lose(self, sensor: str) -> int:
        """Returns how many members were left to vote."""
        stage, say = self._stage, self._screen.say
        members = len(self._selection["members"])
        users = _users(self._selection, sensor)
        say(f"We unplug {sensor}, the most relevant. {users} of {members} members use it.")
        stage.faults.set(sensor, Fault.GONE)
        start = len(stage.answers)

        def fewest_voters() -> int:
            return min((answer.members for answer in stage.answers[start:]), default=members)

        await stage.until(f"report {sensor} absent", lambda: self._state(sensor) == State.ABSENT)
        say(f"It reports {sensor} absent: {stage.sensors[sensor]['reason']}.")
        await stage.until(f"drop the members that use {sensor}", lambda: fewest_voters() < members)
        say(f"It drops {members - fewest_voters()} of {members} members, and the rest vote on.")
        return fewest_voters()

    async def _heal(self, sensor: str, survivors: int) -> None:
        def healed() -> bool:
            selection = self._selection
            return len(selection["members"]) > survivors and not _users(selection, sensor)

        await self._stage.until(f"grow members without {sensor}", healed)
        self._screen.say(f"It grows new members from memory, without {sensor}.")
        self._describe_members()
        await self._watch_a_round()

    async def _take_back(self, sensor: str) -> None:
        stage, say = self._stage, self._screen.say
        say(f"We plug {sensor} in again.")
        stage.faults.set(sensor, None)
        await stage.until(f"notice {sensor} again", lambda: self._state(sensor) != State.ABSENT)
        await stage.until(f"use {sensor} again", lambda: _users(self._selection, sensor))
        users, members = _users(self._selection, sensor), len(self._selection["members"])
        say(f"Its state is now {self._state(sensor)}, and {users} of {members} members use it.")
        await self._watch_a_round()

    async def _lie(self, sensor: str) -> None:
        stage, say = self._stage, self._screen.say
        say(f"We make {sensor} read high. It still reports, and nobody tells the daemon.")
        survivors = len(self._selection["members"]) - _users(self._selection, sensor)
        stage.faults.set(sensor, Fault.OFFSET)
        await stage.until(f"catch {sensor}", lambda: self._state(sensor) == State.QUARANTINED)
        say(f"It quarantines {sensor}: {stage.sensors[sensor]['reason']}.")
        await self._heal(sensor, survivors)
        stage.faults.set(sensor, None)

    @contextmanager
    def _act(self, title: str) -> Iterator[None]:
        self._screen.act(title)
        start = len(self._stage.answers)
        yield
        self._screen.score(self._stage.answers[start:])

    async def _watch_a_round(self) -> None:
        enough = len(self._stage.answers) + ROUND
        await self._stage.until("keep predicting", lambda: len(self._stage.answers) >= enough)

    def _describe_members(self) -> None:
        members = self._selection["members"]
        sensors = {sensor for member in members for sensor in member["sensors"]}
        self._screen.say(
            f"{len(members)} members vote, on {len(sensors)} sensors. "
            f"It tolerates the loss of any {self._selection['tolerates']}."
        )

    @property
    def _selection(self) -> Payload:
        return self._stage.selection

    def _state(self, sensor: str) -> str | None:
        return self._stage.sensors.get(sensor, {}).get("state")


def best_sensor(selection: Payload) -> str:
    """The sensor of the most relevant feature that a member uses."""
    used = (feature for member in selection["members"] for feature in member["features"])
    sensor, _ = split_feature(max(used, key=lambda feature: selection["relevance"].get(feature, 0)))
    return sensor


def _users(selection: Payload, sensor: str) -> int:
    return sum(sensor in member["sensors"] for member in selection["members"])
