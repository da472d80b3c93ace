from iobt_edge.daemon.web.views.members import assign_slots
from iobt_edge.events import MemberSummary


def members(*subsets):
    return [MemberSummary(tuple(subset), tuple(subset), 1.0) for subset in subsets]


def layout(slots):
    return ["-" if slot.empty else "".join(slot.member.features) for slot in slots]


def test_a_slot_stays_empty_until_a_member_regrows_and_the_others_stay_put():
    slots = assign_slots([], members("ab", "cd", "ae"), limit=3, time=0)
    slots = assign_slots(slots, members("cd"), limit=3, time=1)
    assert layout(slots) == ["-", "cd", "-"]

    slots = assign_slots(slots, members("ef", "cd", "bf"), limit=3, time=2)
    assert layout(slots) == ["bf", "cd", "ef"]
    assert [slot.regrown for slot in slots] == [2, None, 2]
    assert slots[0].former == ("a", "b")


def test_neither_a_routine_swap_nor_a_lower_limit_is_a_drop():
    slots = assign_slots([], members("ab", "cd", "ef"), limit=3, time=0)
    slots = assign_slots(slots, members("cx", "ab"), limit=2, time=1)
    assert layout(slots) == ["ab", "cx"]
    assert not any(slot.regrown or slot.former for slot in slots)


def test_only_the_latest_loss_of_a_sensor_is_marked():
    def marked(sensor):
        return [sensor in slot.former for slot in slots]

    slots = assign_slots([], members("ab", "cd", "ef"), limit=3, time=0)
    for subsets in ["cd", "ef"], ["bg", "cd", "ef"], ["bg", "ca", "ef"]:  # lost, and back elsewhere
        slots = assign_slots(slots, members(*subsets), limit=3, time=1)
    assert marked("a") == [True, False, False]
    slots = assign_slots(slots, members("bg", "ef"), limit=3, time=2)
    assert marked("a") == [False, True, False]
    slots = assign_slots(slots, members("bg"), limit=3, time=3)  # another sensor's loss leaves it
    assert (marked("a"), marked("e")) == ([False, True, False], [False, False, True])
