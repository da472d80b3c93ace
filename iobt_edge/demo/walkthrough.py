"""The demo's six steps. Each changes the simulated site, then waits for the daemon to react."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from iobt_edge.demo.client import Payload, SiteClient
from iobt_edge.demo.faults import ROUNDS_FOR_OFFSET, FaultKind
from iobt_edge.demo.output import show, show_detail
from iobt_edge.demo.site import MAX_CONDITION_STEPS, MIN_CONDITION_STEPS, Condition
from iobt_edge.protocol import State, split_feature

# The mean number of time steps that the pump takes to go through every condition.
CYCLE = len(Condition) * (MIN_CONDITION_STEPS + MAX_CONDITION_STEPS) // 2
TRAINING_LABELS = 2 * CYCLE


async def walk_through(site: SiteClient) -> None:
    """Run the steps. After the first, they stop as soon as a visitor acts on the page."""
    with _section(site, "1. It learns"):
        await _learn(site)
    remaining = asyncio.create_task(_run_without_labels(site))
    visit = asyncio.create_task(site.visited.wait())
    try:
        done, _ = await asyncio.wait([remaining, visit], return_when=asyncio.FIRST_COMPLETED)
    finally:
        remaining.cancel()
        visit.cancel()
    if remaining in done:
        remaining.result()
    else:
        show("\nYou have taken over on the page, so the walkthrough stops here.")


async def _run_without_labels(site: SiteClient) -> None:
    with _section(site, "2. The labels stop"):
        show_detail("It gets no more labels, from here to the end.")
        await _wait_one_cycle(site)
    best = best_sensor(site.selection)
    with _section(site, "3. It loses its best sensor"):
        survivors = await _unplug(site, best)
    with _section(site, "4. It heals"):
        await _heal(site, best, survivors)
    with _section(site, "5. It takes the sensor back"):
        await _plug_in(site, best)
    with _section(site, "6. The sensor starts to lie"):
        await _add_offset(site, best)


async def _learn(site: SiteClient) -> None:
    show_detail("It starts with no schema and no model. Labels say what the pump is doing.")
    site.labelling = True
    await site.until("keep predicting", lambda: site.labels_sent >= TRAINING_LABELS)
    await site.until("choose members", lambda: site.members)
    site.labelling = False
    show_detail(f"It found {len(site.sensors)} sensors, and was given {site.labels_sent} labels.")
    _describe_members(site)


async def _unplug(site: SiteClient, sensor: str) -> int:
    """Returns the number of members that can still vote."""
    members, users, start = len(site.members), site.members_using(sensor), len(site.predictions)
    show_detail(f"We unplug {sensor}, the most relevant. {users} of {members} members use it.")
    site.faults.set(sensor, FaultKind.GONE)

    def fewest_voters() -> int:
        return min((each.members for each in site.predictions[start:]), default=members)

    await site.until(f"report {sensor} absent", lambda: site.state(sensor) == State.ABSENT)
    show_detail(f"It reports {sensor} absent: {site.sensors[sensor]['reason']}.")
    await site.until(f"drop the members that use {sensor}", lambda: fewest_voters() < members)
    show_detail(f"It drops {members - fewest_voters()} of {members} members, and the rest vote on.")
    return fewest_voters()


async def _heal(site: SiteClient, sensor: str, survivors: int) -> None:
    await site.until(
        f"grow members without {sensor}",
        lambda: len(site.members) > survivors and not site.members_using(sensor),
    )
    show_detail(f"It grows new members from memory, without {sensor}.")
    _describe_members(site)
    await _wait_one_cycle(site)


async def _plug_in(site: SiteClient, sensor: str) -> None:
    show_detail(f"We plug {sensor} in again.")
    site.faults.set(sensor, None)
    await site.until(f"notice {sensor} again", lambda: site.state(sensor) != State.ABSENT)
    await site.until(f"use {sensor} again", lambda: site.members_using(sensor))
    state, users = site.state(sensor), site.members_using(sensor)
    show_detail(f"Its state is now {state}, and {users} of {len(site.members)} members use it.")
    await _wait_one_cycle(site)
    await site.until("keep predicting", lambda: site.rounds >= ROUNDS_FOR_OFFSET)


async def _add_offset(site: SiteClient, sensor: str) -> None:
    show_detail(f"We make {sensor} read high. It still reports, and nobody tells the daemon.")
    survivors = len(site.members) - site.members_using(sensor)
    site.faults.set(sensor, FaultKind.OFFSET)
    await site.until(f"catch {sensor}", lambda: site.state(sensor) == State.QUARANTINED)
    show_detail(f"It quarantines {sensor}: {site.sensors[sensor]['reason']}.")
    await _heal(site, sensor, survivors)
    site.faults.set(sensor, None)


@contextmanager
def _section(site: SiteClient, title: str) -> Iterator[None]:
    """Print a heading, and afterwards the accuracy of the predictions made meanwhile."""
    show(f"\n{title}", "bold cyan")
    start = len(site.predictions)
    yield
    made = site.predictions[start:]
    right = sum(each.prediction == each.truth for each in made)
    show_detail(f"Right: {right / len(made):.0%} ({right} of {len(made)} predictions)", "bold")


async def _wait_one_cycle(site: SiteClient) -> None:
    enough = len(site.predictions) + CYCLE
    await site.until("keep predicting", lambda: len(site.predictions) >= enough)


def _describe_members(site: SiteClient) -> None:
    sensors = {sensor for member in site.members for sensor in member["sensors"]}
    voters = f"{len(site.members)} members vote, on {len(sensors)} sensors"
    show_detail(f"{voters}. It tolerates the loss of any {site.selection['tolerates']}.")


def best_sensor(selection: Payload) -> str:
    """The sensor of the most relevant feature that a member uses."""
    used = (feature for member in selection["members"] for feature in member["features"])
    sensor, _ = split_feature(max(used, key=lambda feature: selection["relevance"].get(feature, 0)))
    return sensor
