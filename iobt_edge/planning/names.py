"""The methods and strategies by name, for a command line that has not loaded Numba."""

from difflib import get_close_matches

from iobt_edge.protocol import Criterion, Refusal

DEFAULT_METHOD = Criterion.OSFSMI_K.value
DEFAULT_SIZE = 8  # features in a subset
CRITERIA = tuple(criterion.value for criterion in Criterion)
WRAPPERS = (
    *("sfs", "sbs", "sffs", "sbfs", "plus-l-minus-r"),
    *("branch-and-bound", "exhaustive", "group-forward"),
)
LIBRARIES = ("f-score", "relieff", "lasso", "elastic-net", "bolasso", "fealect", "forest")
METHODS = (*CRITERIA, *WRAPPERS, *LIBRARIES)

STRATEGIES = ("overlap", "disjoint", "bootstrap", "near-best")
FLOATING = ("sffs", "sbfs")  # the methods that can offer their near-best subsets


def method_named(text: str) -> str:
    if (name := text.strip().lower().replace("_", "-")) in METHODS:
        return name
    near = get_close_matches(name, METHODS, n=1)
    advice = f"did you mean {near[0]}?" if near else f"choose from {', '.join(METHODS)}"
    raise Refusal("bad_usage", f"there is no method {text[:40]!r}; {advice}")
