from iobt_edge.daemon.web.views.members import reseat
from iobt_edge.events import MemberSummary


def members(*subsets):
    return [MemberSummary(tuple(subset), tuple(subset), 1.0) for subset in subsets]


def seating(seats):
    return ["-" if seat.empty else "".join(seat.member.features) for seat in seats]


def test_a_seat_stays_empty_until_a_member_regrows_and_the_others_stay_put():
    seats = reseat([], members("ab", "cd", "ae"), most=3, time=0)
    seats = reseat(seats, members("cd"), most=3, time=1)
    assert seating(seats) == ["-", "cd", "-"]

    seats = reseat(seats, members("ef", "cd", "bf"), most=3, time=2)
    assert seating(seats) == ["bf", "cd", "ef"]
    assert [seat.regrown for seat in seats] == [2, None, 2]
    assert seats[0].former == ("a", "b")


def test_neither_a_routine_swap_nor_a_lower_limit_is_a_drop():
    seats = reseat([], members("ab", "cd", "ef"), most=3, time=0)
    seats = reseat(seats, members("cx", "ab"), most=2, time=1)
    assert seating(seats) == ["ab", "cx"]
    assert not any(seat.regrown or seat.former for seat in seats)
