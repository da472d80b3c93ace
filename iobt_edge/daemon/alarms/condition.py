"""Which predictions count towards an alarm."""

from collections.abc import Collection, Mapping

from iobt_edge.alarm_settings import AlarmSettings
from iobt_edge.protocol import known_spelling


class Condition:
    """An alarm's classes or bounds. It follows a class that an operator renames.

    The name in the config goes on counting too, since labels may still be sent under it. Like a
    label, a name stands for the class that differs from it only in letter case.
    """

    def __init__(self, settings: AlarmSettings, renamed: Mapping[str, str]) -> None:
        self._when, self._above, self._below = settings.when, settings.above, settings.below
        # From a name in the config to the name that the class has now.
        self.renamed = {old: new for old, new in renamed.items() if old in self._when}

    def as_configured(self) -> str:
        """Text that is the same for two conditions only if their settings are."""
        return repr((sorted(self._when), self._above, self._below))

    def is_met_by(self, prediction: str | float, classes: Collection[str]) -> bool:
        if isinstance(prediction, str):
            names = *self._when, *self.renamed.values()
            return any(known_spelling(name, classes) == prediction for name in names)
        too_high = self._above is not None and prediction > self._above
        return too_high or (self._below is not None and prediction < self._below)

    def obstacle(self, classes: Collection[str]) -> str | None:
        """Why a task with these classes could never meet it, if that is so."""
        if not self._when or any(self.is_met_by(name, classes) for name in classes):
            return None
        return f"the task has not been taught {' or '.join(map(repr, self._when))}"

    def describe(self, classes: Collection[str]) -> str:
        """In words, such as "above 80 or below 5", or "open or ajar (not taught)"."""
        bounds = {"above": self._above, "below": self._below}
        parts = [f"{side} {bound:.15g}" for side, bound in bounds.items() if bound is not None]
        for name in self._when:
            if name in self.renamed:
                parts.append(f"{name} (renamed {self.renamed[name]})")
            else:
                is_taught = not classes or known_spelling(name, classes) in classes
                parts.append(name if is_taught else f"{name} (not taught)")
        return " or ".join(parts)

    def follow_rename(self, old: str, new: str, classes: Collection[str]) -> None:
        """`classes` are the task's, after the renaming."""
        before = [old, *classes]
        followers = [n for n in self._when if known_spelling(self.renamed.get(n, n), before) == old]
        self.renamed = self.renamed | dict.fromkeys(followers, new)
        self.drop_undone_renames([new])

    def drop_undone_renames(self, classes: Collection[str]) -> None:
        """A name in the config that is a class again means only that class."""
        undone = {old for old in self.renamed if known_spelling(old, classes) in classes}
        self.renamed = {old: new for old, new in self.renamed.items() if old not in undone}
