"""A place in the grid for each member, which it keeps while others drop and regrow."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobt_edge.events import MemberSummary


@dataclass(slots=True)
class Seat:
    member: MemberSummary  # while the seat is empty, the last that sat in it
    empty: bool = False
    # A member can drop and regrow between two updates, so the page is told of both afterwards.
    former: tuple[str, ...] = ()  # the sensors of the last member that dropped from it
    regrown: float | None = None

    def fill(self, member: MemberSummary, time: float) -> None:
        self.regrown = time if self.empty else self.regrown
        self.member, self.empty = member, False


def reseat(
    seats: Sequence[Seat], members: Sequence[MemberSummary], most: int, time: float
) -> list[Seat]:
    """Members that are as they were stay put. New ones take over from those most like them."""
    newcomers, vacated = list(members), []
    for seat in sorted(seats, key=lambda seat: seat.empty):
        same = (member for member in newcomers if member.features == seat.member.features)
        if member := next(same, None):
            newcomers.remove(member)
            seat.fill(member, time)
        else:
            vacated.append(seat)

    for seat in vacated:
        if newcomers:
            old = {*seat.member.features}
            member = max(newcomers, key=lambda member: len(old.intersection(member.features)))
            newcomers.remove(member)
            seat.fill(member, time)
        else:
            seat.empty, seat.former = True, seat.member.sensors
    kept = [seat for seat in seats if len(seats) <= most or not seat.empty]
    return [*kept, *map(Seat, newcomers)]
