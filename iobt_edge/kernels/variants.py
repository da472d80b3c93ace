"""The kernels that the engine calls, each with the types of its arguments.

Numba learns those types only when a kernel is first called, so it compiles one kernel after
another. Knowing them beforehand lets several processes compile at once. `scripts/list-kernels`
records them in variants.jsonl, and a test fails if that file is out of date.
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from numba.extending import is_jitted

types: Any = import_module("numba.core.types")  # its annotations are incomplete

PACKAGE = "iobt_edge.kernels"
LIST = Path(__file__).with_name("variants.jsonl")


class Part(StrEnum):
    """A part of the engine that has kernels of its own, and that a site may not use."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    WAVEFORMS = "waveforms"


class Variant(NamedTuple):
    name: str  # within this package, such as "trees.fit.fit_forest"
    signature: tuple[Any, ...]  # Numba's type for each argument
    only_with: frozenset[Part] = frozenset()  # it is called only if all of these are used

    @property
    def kernel(self) -> Any:
        return _find(self.name)


@cache
def listed_variants() -> list[Variant]:
    """Those whose names no longer exist are left out, so that the list can be recorded afresh."""
    variants = []
    for fields in map(json.loads, LIST.read_text().splitlines()):
        try:
            signature = tuple(map(_type_from, fields["arguments"]))
            is_kernel = _is_callable_kernel(_find(fields["kernel"]))
        except (ImportError, AttributeError):
            continue
        if is_kernel:
            only_with = frozenset(map(Part, fields["only_with"]))
            variants.append(Variant(fields["kernel"], signature, only_with))
    return variants


def as_list(variants: Iterable[Variant]) -> str:
    """The text of variants.jsonl."""
    lines = [
        json.dumps(
            {"kernel": name, "only_with": sorted(parts), "arguments": [*map(_describe, signature)]}
        )
        for name, signature, parts in variants
    ]
    return "".join(f"{line}\n" for line in sorted(lines))


def all_kernels() -> dict[str, Any]:
    """The kernels that Python can call, by name."""
    folder = Path(__file__).parent
    kernels: dict[str, Any] = {}
    for source in sorted(folder.rglob("[!_]*.py")):
        module = import_module(
            ".".join([PACKAGE, *source.relative_to(folder).with_suffix("").parts])
        )
        kernels |= {_name_of(k): k for k in vars(module).values() if _is_callable_kernel(k)}
    return kernels


def _is_callable_kernel(member: Any) -> bool:
    return is_jitted(member) and not member.targetoptions.get("no_cpython_wrapper")


def _name_of(member: Any) -> str:
    return f"{member.__module__}.{member.__name__}".removeprefix(f"{PACKAGE}.")


def _find(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(import_module(f"{PACKAGE}.{module}"), member)


def _describe(kind: Any) -> Any:
    """One of Numba's types as JSON: a number's name, or a list that starts with the type's sort."""
    match kind:
        case types.Number() | types.Boolean() | types.NoneType():
            return str(kind)
        case types.NestedArray():
            return ["nested array", _describe(kind.dtype), kind.shape]
        case types.Array():
            sort = "array" if kind.mutable else "readonly array"
            return [sort, _describe(kind.dtype), kind.ndim, kind.layout]
        case types.Record():
            fields = [[n, _describe(kind.typeof(n)), kind.offset(n)] for n, _ in kind.members]
            return ["record", fields, kind.size, kind.aligned]
        case types.BaseNamedTuple():
            return ["named tuple", _name_of(kind.instance_class), [*map(_describe, kind)]]
        case types.BaseTuple():
            return ["tuple", [*map(_describe, kind)]]
        case types.Omitted():
            return ["default", kind.value]
    raise TypeError(f"a kernel may take only numbers, arrays and tuples of them, not {kind}")


def _type_from(description: Any) -> Any:
    match description:
        case ["array" | "readonly array" as sort, element, dimensions, layout]:
            return types.Array(_type_from(element), dimensions, layout, readonly=sort != "array")
        case ["nested array", element, shape]:
            return types.NestedArray(_type_from(element), tuple(shape))
        case ["record", fields, size, aligned]:
            members = [(n, {"type": _type_from(kind), "offset": at}) for n, kind, at in fields]
            return types.Record(members, size, aligned)
        case ["named tuple", name, items]:
            return types.BaseTuple.from_types([*map(_type_from, items)], _find(name))
        case ["tuple", items]:
            return types.BaseTuple.from_types([*map(_type_from, items)])
        case ["default", value]:
            return types.Omitted(value)
    return getattr(types, description)
