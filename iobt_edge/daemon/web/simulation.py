"""What the demo lends the page, so that a visitor can break sensors. No other daemon has one."""

from typing import Any, Protocol


class Simulation(Protocol):
    def describe(self) -> dict[str, Any]:
        """The `truth` now, the kinds of `faults`, and `sensors`, each with its fault or None."""

    def set_fault(self, sensor: str, fault: str | None) -> None:
        """None mends it. Raises a Refusal for an unknown name."""

    def hand_over(self) -> None:
        """A visitor has changed something."""
