"""The kinds of member. A new kind is a subclass of `Member` and a line in `MEMBER_KINDS`."""

from iobt_edge.ensemble.members.base import Member
from iobt_edge.ensemble.members.linear import LinearMember
from iobt_edge.ensemble.members.trees import TreeMember

MEMBER_KINDS: dict[str, type[Member]] = {
    "trees": TreeMember,
    "linear": LinearMember,
}


def kinds_for(classification: bool) -> list[type[Member]]:
    return [kind for kind in MEMBER_KINDS.values() if kind.supports(classification)]
