"""From each frame's vote to a task's answer, which also draws on the frames and labels before."""

import math

from iobt_edge.ensemble.calibration import ClassConfidence, NumberConfidence
from iobt_edge.ensemble.correction import Correction
from iobt_edge.ensemble.steady import SteadyClass
from iobt_edge.ensemble.tally import Tally
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.frames import Frames
from iobt_edge.kernels.vote import Votes, new_votes
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch


class Answers:
    """A task has one, which outlasts its members and its contexts."""

    def __init__(self, classification: bool, period: float, reach: int) -> None:
        self._classification, self._period, self._reach = classification, period, reach
        self.start_again()

    def start_again(self) -> None:
        self._steady = SteadyClass()
        self.forget_errors()

    def forget_errors(self) -> None:
        """The members have been taught afresh, so what they got wrong before says nothing."""
        self._correction = Correction(0 if self._classification else self._reach)

    def of(
        self,
        frames: Frames,
        tally: Tally,
        examples: ExampleBatch,
        ensemble: Ensemble,
        trust: float,
        hold: float | None,
    ) -> Votes:
        """The votes on these frames, with steadied classes or corrected numbers, and confidences.

        `examples` arrived among them. `trust` multiplies each belief, and `hold` is the setting.
        """
        votes = tally.votes if examples is NO_EXAMPLES else tally.votes[: len(frames)]
        confidence, belief = ensemble.confidence, trust * ensemble.belief
        if self._classification:
            if hold != 0:
                least_frames = math.ceil(hold / self._period) if hold else 0
                shares, certain = tally.probabilities, ensemble.certain_share
                self._steady.apply(votes, shares, ensemble.run_lengths, least_frames, certain)
            if isinstance(confidence, ClassConfidence):
                confidence.write_confidences(frames.values, belief, votes)
        elif isinstance(confidence, NumberConfidence):
            confidence.write_margins(frames.values, belief, votes)
            self._correction.apply(frames.seqs, votes, examples)
            confidence.write_confidences(votes)
        else:  # there are no members, but the correction must see the labels
            self._correction.apply(frames.seqs, votes, examples)
        return votes

    def learn(self, examples: ExampleBatch) -> None:
        """Take examples that came between frames."""
        if not self._classification:
            self._correction.apply(examples.after[:0], new_votes(0), examples)
