"""Shows the story. A terminal also gets a live line; a pipe gets the same story as plain text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from iobt_edge.demo.stage import Answer

_INDENT = "   "
_STRIP_LENGTH = 20  # recent predictions on the live line


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._acts = 0

    def title(self, title: str) -> None:
        self._print(title, "bold")

    def act(self, title: str) -> None:
        self._acts += 1
        self._print(f"\n{self._acts}. {title}", "bold cyan")

    def say(self, line: str) -> None:
        self._print(_INDENT + line)

    def score(self, answers: Sequence[Answer]) -> None:
        right = sum(answer.prediction == answer.truth for answer in answers)
        self._print(
            f"{_INDENT}Right: {right / len(answers):.0%} ({right} of {len(answers)} predictions)",
            "bold",
        )

    def close(self, line: str) -> None:
        self._print(f"\n{line}")

    @contextmanager
    def following(self, answers: Sequence[Answer]) -> Iterator[None]:
        """Keep the newest of a growing list of answers in view, under the story."""
        if not self._console.is_interactive:
            yield
            return
        with Live(
            console=self._console,
            get_renderable=lambda: _live_line(answers[-_STRIP_LENGTH:]),
            refresh_per_second=10,
            transient=True,
        ):
            yield

    def _print(self, line: str, style: str = "") -> None:
        self._console.print(Text(line, style), soft_wrap=True)


def _live_line(recent: Sequence[Answer]) -> Text:
    line = Text(f"\n{_INDENT}", no_wrap=True)
    if recent:
        now = recent[-1]
        line.append(f"pump {now.truth:<10}  predicted {now.prediction or '-':<10}  ")
        line.append(f"{now.members:>2} members  ", "dim")
    for answer in recent:
        line.append(*((".", "green") if answer.prediction == answer.truth else ("x", "red")))
    return line
