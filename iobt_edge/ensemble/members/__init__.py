"""The kinds of member. A new kind is a subclass of `Member` and a line in `MEMBER_KINDS`."""

from iobt_edge.ensemble.members.base import Member
from iobt_edge.ensemble.members.linear import LinearMember
from iobt_edge.ensemble.members.trees import TreeMember

MEMBER_KINDS: dict[str, type[Member]] = {
    "trees": TreeMember,
    "linear": LinearMember,
}


def kind_at(position: int, classification: bool) -> type[Member]:
    """The kind of an ensemble's member at `position`. The kinds that suit the task take turns."""
    kinds = [kind for kind in MEMBER_KINDS.values() if kind.supports(classification)]
    return kinds[position % len(kinds)]
