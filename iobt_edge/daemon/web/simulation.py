"""The interface through which the page injects faults into the demo's simulated sensors."""

from typing import Any, Protocol


class Simulation(Protocol):
    def describe(self) -> dict[str, Any]:
        """The `truth` now, the kinds of `faults`, and `sensors`, each with its fault or None."""

    def set_fault(self, sensor: str, fault: str | None) -> None:
        """None clears the fault. Raises a Refusal for an unknown name."""

    def hand_over(self) -> None:
        """Stop the scripted demo, since a viewer has changed something."""
