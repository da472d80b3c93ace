"""A place in the grid for each member, which it keeps while others drop and regrow."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from iobt_edge.events import MemberSummary


@dataclass(slots=True)
class Seat:
    member: MemberSummary  # while the seat is empty, the last that sat in it
    empty: bool = False
    # A member can drop and regrow between two updates, so the page is told of both afterwards.
    lost: tuple[str, ...] = ()  # the sensors whose loss last emptied it
    dropped: float | None = None
    regrown: float | None = None


def reseat(
    seats: Sequence[Seat], members: Sequence[MemberSummary], distrusted: Set[str], time: float
) -> list[Seat]:
    """Members that are as they were stay put. New ones first take over from those most alike."""
    newcomers, vacated = list(members), []
    for seat in seats:
        same = (member for member in newcomers if member.features == seat.member.features)
        if member := next(same, None):
            newcomers.remove(member)
            _fill(seat, member, time)
            continue
        vacated.append(seat)
        if not seat.empty and (lost := distrusted & {*seat.member.sensors}):
            seat.empty, seat.lost, seat.dropped = True, tuple(sorted(lost)), time

    surplus = []
    for seat in sorted(vacated, key=lambda seat: seat.empty):
        if newcomers:
            old = {*seat.member.features}
            member = max(newcomers, key=lambda member: len(old.intersection(member.features)))
            newcomers.remove(member)
            _fill(seat, member, time)
        elif not seat.empty or distrusted.isdisjoint(seat.lost):
            surplus.append(id(seat))
    return [*(seat for seat in seats if id(seat) not in surplus), *map(Seat, newcomers)]


def _fill(seat: Seat, member: MemberSummary, time: float) -> None:
    seat.regrown = time if seat.empty else seat.regrown
    seat.member, seat.empty = member, False
