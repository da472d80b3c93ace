"""How many sensors an ensemble can lose."""

from collections.abc import Collection, Hashable, Sequence


def tolerates(members: Sequence[Collection[Hashable]]) -> int:
    """The largest d such that losing any d sensors leaves one of the members, or 0 if none.

    That is one less than the fewest sensors that hit every member. Some sensor of the first
    surviving member must be among those, so a breadth-first search need try no others.
    """
    hits: dict[Hashable, int] = {}  # by sensor, a bit for each member that uses it
    for place, sensors in enumerate(members):
        for sensor in sensors:
            hits[sensor] = hits.get(sensor, 0) | 1 << place
    choices = [{hits[sensor] for sensor in sensors} for sensors in members]
    survivors, losses = {(1 << len(members)) - 1}, 0
    while 0 not in survivors:
        survivors = {left & ~hit for left in survivors for hit in choices[left.bit_length() - 1]}
        losses += 1
    return max(losses - 1, 0)
