"""A task's predictions and contexts, as columns beside the features of their frames.

A class or a context is a column of ones and zeros, so that its mean over a span is its share.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from iobt_edge.events import Prediction
from iobt_edge.features.frames import NamedFrames
from iobt_edge.features.temporal.names import CLOCK
from iobt_edge.kernels import Readings

CLASS, CONTEXT = "class/", "context/"  # each is followed by a name
CONFIDENCE, NUMBER, LOW, HIGH, MEMBERS = "confidence", "number", "low", "high", "members"
CONFIDENCE_STEPS = 1024  # a power of two, so that most bits are zero and compress to nothing


def column(task: str, part: str = "") -> str:
    """No feature's name starts with a dot, and no task's has a slash."""
    return f".{task}/{part}"


def is_output(name: str) -> bool:
    return name.startswith(".")


def is_class(name: str) -> bool:
    return is_output(name) and name.partition("/")[2].startswith(CLASS)


def named_after(prefix: str, names: Sequence[str]) -> list[str]:
    """What follows the prefix, in each name that has it."""
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def with_predictions(
    named: NamedFrames, task: str, said: Sequence[Prediction | None]
) -> NamedFrames:
    """`said` is by frame."""
    rows = [_numbers(each) if each else [math.nan] * 5 for each in said]
    names = [column(task, part) for part in (CONFIDENCE, MEMBERS, NUMBER, LOW, HIGH)]
    answers = [each and each.prediction for each in said]
    named = named.beside(names, np.array(rows, np.float32))
    return _with_names(named, column(task, CLASS), answers)


def with_contexts(named: NamedFrames, task: str, contexts: Sequence[str | None]) -> NamedFrames:
    return _with_names(named, column(task, CONTEXT), contexts)


def contexts_in(named: NamedFrames, task: str) -> list[str | None]:
    return _names_in(named, column(task, CONTEXT))


def answers_in(named: NamedFrames, task: str) -> list[Any]:
    """By frame, a class, a number or None."""
    numbers = named.in_columns([column(task, NUMBER)])[:, 0].astype(str).astype(float).tolist()
    classes = _names_in(named, column(task, CLASS))
    return [name if math.isnan(n) else n for name, n in zip(classes, numbers, strict=True)]


def prediction_in(named: NamedFrames, task: str) -> Prediction:
    """That of the first frame, with the fields that history keeps."""
    columns = [column(task, part) for part in (CONFIDENCE, MEMBERS, LOW, HIGH)]
    confidence, members, low, high = named.in_columns(columns)[0].tolist()
    frame = float(named.frames.times[0]), int(named.frames.seqs[0])
    interval = None if math.isnan(low) else (low, high)
    answer, voters = answers_in(named, task)[0], int(np.nan_to_num(members))
    return Prediction(
        *frame, task, answer, float(np.nan_to_num(confidence)), interval, voters, (), None
    )


def features_of(named: NamedFrames) -> NamedFrames:
    return named.only([not is_output(name) for name in named.names])


def readings_of(named: NamedFrames) -> Readings:
    """The columns that come from sensors, and so not from tasks or the clock."""
    return named.frames.values[:, [not name.startswith((".", f"{CLOCK}.")) for name in named.names]]


def _numbers(said: Prediction) -> list[float]:
    confidence = round(said.confidence * CONFIDENCE_STEPS) / CONFIDENCE_STEPS
    number = said.prediction if isinstance(said.prediction, float) else math.nan
    return [confidence, said.members, number, *(said.interval or [math.nan] * 2)]


def _with_names(named: NamedFrames, prefix: str, values: Sequence[object]) -> NamedFrames:
    if not (names := sorted({value for value in values if isinstance(value, str)})):
        return named
    ones: Readings = np.equal.outer(np.array(values, object), names).astype(np.float32)
    return named.beside([prefix + name for name in names], ones)


def _names_in(named: NamedFrames, prefix: str) -> list[str | None]:
    names = named_after(prefix, named.names)
    ones = named.in_columns([prefix + name for name in names]) == 1
    places = np.column_stack([ones, np.ones(len(named), np.bool_)]).argmax(axis=1)
    choices = [*names, None]
    return [choices[place] for place in places.tolist()]
