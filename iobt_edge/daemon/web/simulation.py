"""The interface through which the page injects faults into the demo's simulated sensors."""

from typing import Any, Protocol


class Simulation(Protocol):
    def describe(self) -> dict[str, Any]:
        """What the panel shows.

        That is the `truth` now; the seconds to `wait` until the daemon can catch the faults; the
        kinds of `faults`; and `sensors`, each with its fault or None, and the faults on offer.
        """

    def set_fault(self, sensor: str, fault: str | None) -> None:
        """None clears the fault. Raises a Refusal for a fault that is not on offer."""

    def hand_over(self) -> None:
        """Stop the scripted demo, since a viewer has changed something."""
