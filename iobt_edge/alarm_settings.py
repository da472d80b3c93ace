"""The `[alarms]` of a config: which predictions raise each alarm, and after how long."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from iobt_edge.protocol import Kind, class_name

MAX_ALARMS = 256  # each is evaluated in every frame, and has a topic, metrics and an entity
MAX_CLASSES = 64  # that one alarm lists
MAX_DELAY = 366 * 86_400  # seconds


def _class_names(given: Any) -> tuple[str, ...]:
    """One class or a list of them, each spelt as a label with that value would be."""
    values = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(value, str | int | float) for value in values):
        raise ValueError('should be a class, such as "open", or a list of classes')
    if len(values) > MAX_CLASSES:
        raise ValueError(f"should list at most {MAX_CLASSES} classes")
    return tuple(dict.fromkeys(map(class_name, values)))


Delay = Annotated[float, Field(ge=0, le=MAX_DELAY)]  # seconds


class AlarmSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    task: str = ""  # if it is left out, `for_tasks` fills in the site's only task
    when: Annotated[tuple[str, ...], BeforeValidator(_class_names)] = ()
    above: float | None = None
    below: float | None = None
    raise_after: Delay
    clear_after: Delay | None = None  # None: the same as `raise_after`

    @model_validator(mode="after")
    def _one_condition(self) -> Self:
        has_bound = self.above is not None or self.below is not None
        if self.when and has_bound:
            raise ValueError("when is for a class, and above and below for a number: keep one kind")
        if not self.when and not has_bound:
            raise ValueError('needs a condition, such as when = "open", above = 80 or below = 5')
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError(
                "every number would raise it. With both bounds, it is raised outside them, "
                "so below must be less than above"
            )
        return self

    @property
    def kind(self) -> Kind:
        """The kind of task that its condition applies to."""
        return Kind.CLASSIFICATION if self.when else Kind.REGRESSION

    def for_tasks(self, kinds: Mapping[str, Kind]) -> Self:
        """With its task filled in. Raises ValueError unless that is one of these, and suits it."""
        names = ", ".join(kinds)
        if not self.task and len(kinds) > 1:
            raise ValueError(f"needs a task, since there are several: {names}")
        task = self.task or next(iter(kinds))
        if task not in kinds:
            raise ValueError(f"there is no task {task[:64]!r}, only: {names}")
        if kinds[task] is not self.kind:
            if self.when:
                raise ValueError(f"the task {task} predicts a number, so use above or below")
            raise ValueError(f'the task {task} predicts a class, so use when, as in when = "open"')
        return self.model_copy(update={"task": task})
