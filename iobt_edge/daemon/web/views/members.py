"""Gives each member a column in the page's grid, which it keeps while others drop and regrow."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobt_edge.events import MemberSummary


@dataclass(slots=True)
class MemberSlot:
    member: MemberSummary  # if the slot is empty, the last member that it held
    empty: bool = False
    # A member can drop and regrow between two updates, so both events are kept for the page.
    former: tuple[str, ...] = ()  # sensors whose latest dropped members include one from this slot
    regrown: float | None = None

    def fill(self, member: MemberSummary, time: float) -> None:
        self.regrown = time if self.empty else self.regrown
        self.member, self.empty = member, False


def assign_slots(
    slots: Sequence[MemberSlot], members: Sequence[MemberSummary], limit: int, time: float
) -> list[MemberSlot]:
    """Unchanged members keep their slots. New ones replace those with the most similar features."""
    unassigned, vacated = list(members), []
    for slot in sorted(slots, key=lambda slot: slot.empty):
        if same := next((m for m in unassigned if m.features == slot.member.features), None):
            unassigned.remove(same)
            slot.fill(same, time)
        else:
            vacated.append(slot)

    dropped = []
    for slot in vacated:
        if unassigned:
            old = {*slot.member.features}
            closest = max(unassigned, key=lambda member: len(old.intersection(member.features)))
            unassigned.remove(closest)
            slot.fill(closest, time)
        elif not slot.empty:
            dropped.append(slot)
    _mark_dropped(dropped, slots)
    kept = [slot for slot in slots if len(slots) <= limit or not slot.empty]
    return [*kept, *map(MemberSlot, unassigned)]


def _mark_dropped(dropped: Sequence[MemberSlot], slots: Sequence[MemberSlot]) -> None:
    """A sensor keeps only its latest loss, or two losses would look like one of more members."""
    sensors = {name for slot in dropped for name in slot.member.sensors}
    for slot in slots:
        slot.former = tuple(name for name in slot.former if name not in sensors)
    for slot in dropped:
        slot.empty, slot.former = True, slot.member.sensors
