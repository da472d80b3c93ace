"""Between labels and targets. A target is a number, or the code of a class."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from iobt_edge.kernels import Readings
from iobt_edge.protocol import Kind, LabelValue, Refusal, class_name, label_number


class LabelEncoder:
    def __init__(self, kind: Kind, max_classes: int) -> None:
        self.kind = kind
        self.classes: list[str] = []  # by code, in the order in which they first came
        self._codes: dict[LabelValue, int] = {}
        self._max_classes = max_classes

    def encode(self, value: LabelValue) -> float:
        if self.kind is Kind.REGRESSION:
            return label_number(value)
        name = value if value in self._codes else class_name(value)
        if name not in self._codes:
            if len(self.classes) == self._max_classes:
                raise Refusal(
                    "too_many_classes",
                    f"{name!r} would be class number {self._max_classes + 1}; to predict a number "
                    "use --kind regression, or else raise the task's max_classes",
                )
            self._codes[name] = len(self.classes)
            self.classes.append(str(name))
        return self._codes[name]

    def encode_all(self, values: Sequence[LabelValue | None]) -> Readings:
        """NaN where there is no label."""
        targets = [math.nan if value is None else self.encode(value) for value in values]
        return np.array(targets, np.float32)

    def encode_valid(self, values: Iterable[str | float]) -> Readings:
        """NaN for a label that the settings do not allow, and for a number given as a class."""
        targets = []
        for value in values:
            allowed = isinstance(value, str) or self.kind is Kind.REGRESSION
            try:
                targets.append(self.encode(value) if allowed else math.nan)
            except Refusal:
                targets.append(math.nan)
        return np.array(targets, np.float32)

    def decode(self, targets: Iterable[float]) -> list[str] | list[float]:
        if self.kind is Kind.REGRESSION:
            return [float(target) for target in targets]
        return [self.classes[int(target)] for target in targets]

    def forget_classes(self) -> None:
        self.classes.clear()
        self._codes.clear()
