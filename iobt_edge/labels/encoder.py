"""Between labels and targets. A target is a number, or the code of a class."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from iobt_edge.kernels import Readings
from iobt_edge.protocol import Kind, LabelValue, Refusal, class_name, known_spelling, label_number


class LabelEncoder:
    """A label joins the class that differs from it only in letter case. Stored classes never do."""

    def __init__(self, kind: Kind, max_classes: int) -> None:
        self.kind = kind
        self.classes: list[str] = []  # by code, in the order in which they first came
        self._codes: dict[LabelValue, int] = {}
        self._max_classes = max_classes
        self.former_classes: list[str] | None = None  # while the task is being rebuilt

    def encode(self, value: LabelValue, stored: bool = False) -> float:
        if self.kind is Kind.REGRESSION:
            return label_number(value)
        if value in self._codes:
            return self._codes[value]
        name = class_name(value)
        if not stored:
            name = known_spelling(name, [*self.classes, *(self.former_classes or ())])
        if name not in self._codes:
            if len(self.classes) == self._max_classes:
                raise Refusal(
                    "too_many_classes",
                    f"{name!r} would be class number {self._max_classes + 1}; to predict a number "
                    "use --kind regression, or else raise the task's max_classes",
                )
            self._codes[name] = len(self.classes)
            self.classes.append(name)
        return self._codes[name]

    def encode_all(self, values: Sequence[LabelValue | None]) -> Readings:
        """NaN where there is no label."""
        targets = [math.nan if value is None else self.encode(value) for value in values]
        return np.array(targets, np.float32)

    def encode_valid(self, values: Iterable[str | float], stored: bool = True) -> Readings:
        """NaN for a label that the settings do not allow, and for a number given as a class."""
        targets = []
        for value in values:
            allowed = isinstance(value, str) or self.kind is Kind.REGRESSION
            try:
                targets.append(self.encode(value, stored) if allowed else math.nan)
            except Refusal:
                targets.append(math.nan)
        return np.array(targets, np.float32)

    def decode(self, targets: Iterable[float]) -> list[str] | list[float]:
        if self.kind is Kind.REGRESSION:
            return [float(target) for target in targets]
        return [self.classes[int(target)] for target in targets]

    def forget_classes(self) -> None:
        """Labels keep to the classes' spellings until `former_classes` is reset."""
        self.former_classes = self.classes.copy()
        self.classes.clear()
        self._codes.clear()
