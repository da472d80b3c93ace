"""The entities that follow a task's classes: a binary sensor for each, and a select that labels."""

import math
from collections.abc import Callable

from iobt_edge.daemon.publish.home_assistant.entities import Config, Entities, option_for
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.task import Task

# Home Assistant drops a state that comes before it has applied new options, so that is sent again.
REPEAT_AFTER = 2.0  # seconds


class ClassEntities:
    """Of one classification task. The select shows the running label, whoever began it."""

    def __init__(
        self,
        task: Task,
        entities: Entities,
        topics: Topics,
        outbox: Outbox,
        remove: Callable[[str], None],
    ) -> None:
        self.configs: dict[str, Config] = {}  # by discovery topic
        self._task, self._entities, self._outbox, self._remove = task, entities, outbox, remove
        self._state_topic = topics.labelling(task.name)
        self._announced: tuple[list[str], bool] | None = None  # the classes, and if with a select
        self._option: str | None = None
        self._repeat_at = math.inf

    def update(self, takes_unsigned_labels: bool, now: float) -> None:
        task = self._task
        if task.encoder.former_classes is not None:  # it is being rebuilt, and lacks some
            return
        has_select = takes_unsigned_labels and not task.settings.label_from
        if self._announced != (task.classes, has_select):
            self._announce(list(task.classes), has_select)
            self._repeat_at = now + REPEAT_AFTER
        if not has_select:
            return
        running = task.resolver.running
        value = str(running.value) if running else None
        if (option := option_for(value)) != self._option or now >= self._repeat_at:
            self._outbox.retain(self._state_topic, {"value": value, "option": option})
            self._option = option
            self._repeat_at = math.inf if now >= self._repeat_at else self._repeat_at

    def _announce(self, classes: list[str], has_select: bool) -> None:
        name, before = self._task.name, self.configs
        self.configs = dict(self._entities.of_class(name, each) for each in classes)
        if has_select:
            self.configs |= [self._entities.of_labelling(name, classes)]
        elif self._option is not None:
            self._outbox.clear(self._state_topic)
            self._option = None
        for topic in before.keys() - self.configs.keys():
            self._remove(topic)
        for topic, config in self.configs.items():
            if config != before.get(topic):
                self._outbox.retain(topic, config)
        self._announced = classes, has_select
