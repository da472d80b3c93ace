"""Averaging the members' outputs into a vote on each frame."""

import numpy as np

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    brief_kernel,
    inlined_kernel,
    inner_kernel,
    lean_kernel,
)

# A vote on one frame is a row of these. The tally gives the first four, and later steps the rest.
# It is not a record, because an array of those takes three times as long to make and to pass.
OUTCOME = 0  # a class's code or a number; NaN if no member could vote
VOTERS = 1
ANSWER = 2  # the outcome, until it is steadied or corrected
# The class's share of the vote. For a number, the members' spread, which then becomes half the
# width of its interval.
EVIDENCE = 3
FAMILIARITY = 4  # see `TaughtRanges`
BELIEF = 5  # the factor in the confidence for all but the evidence
CONFIDENCE = 6
Votes = Reals


def new_votes(frames: int) -> Votes:
    return np.zeros((frames, CONFIDENCE + 1))


@inlined_kernel
def summarise_row(answers: Readings, classification: bool, output: Reals) -> None:
    """From a member's answers to the share of each class, or their mean and standard deviation."""
    count = len(answers)
    for place in range(len(output)):
        output[place] = np.nan if np.isnan(answers[0]) else 0
    if np.isnan(answers[0]):
        return
    if classification:
        for answer in answers:
            output[np.uint32(answer)] += 1 / count
        return
    total = squares = 0.0
    for answer in answers:
        total += answer
    for answer in answers:
        squares += (answer - total / count) ** 2
    output[0], output[1] = total / count, np.sqrt(squares / count)


@lean_kernel
def summarise(answers: Readings, classification: bool, outputs: Reals) -> None:
    """Both arrays are by row, and then by member."""
    for row in range(answers.shape[0]):
        for member in range(answers.shape[1]):
            summarise_row(answers[row, member], classification, outputs[row, member])


@inner_kernel
def _defer(weight: float, unseen: Mask, informed: Reals, totals: Reals) -> float:
    """Give a member's `unseen` classes the share that they have among better `informed` members.

    Returns the weight that is left for the member to divide.
    """
    rest, total = weight, 0.0
    for share in informed:
        total += share
    for code in range(len(unseen) if total else 0):
        deferred = unseen[code] * weight * informed[code] / total
        totals[code] += deferred
        rest -= deferred
    return max(rest, 0.0)


@brief_kernel
def tally_classes(
    outputs: Reals,
    weights: Reals,
    unseen: Mask,
    unseen_counts: Indices,
    order: Indices,
    class_weights: Reals,
    informed: Reals,
    votes: Votes,
    probabilities: Reals,
) -> None:
    """Write each row's vote, and its weighted mean `probabilities`.

    A member must not vote against the classes that it has not seen, and defers on them to members
    that have seen more. So `order` puts those first. `informed` is scratch, for their totals.
    """
    for row, vote in enumerate(votes):
        totals, voters, fewest = probabilities[row], 0, 0
        for code in range(len(totals)):
            totals[code] = 0
        for member in order:
            if unseen_counts[member] > fewest:
                fewest = unseen_counts[member]
                for code, total in enumerate(totals):
                    informed[code] = total
            if not np.isnan(outputs[row, member, 0]):
                voters, weight = voters + 1, weights[member]
                weight = _defer(weight, unseen[member], informed, totals) if fewest else weight
                for code in range(len(totals)):
                    totals[code] += weight * outputs[row, member, code]

        winner, total = 0, 0.0
        for code in range(len(totals)):
            totals[code] *= class_weights[code]
            winner, total = code if totals[code] > totals[winner] else winner, total + totals[code]
        for code in range(len(totals)):
            totals[code] = totals[code] / total if total else np.nan
        vote[OUTCOME] = vote[ANSWER] = winner if total else np.nan
        vote[VOTERS], vote[EVIDENCE] = voters, totals[winner] if total else 0.0


@brief_kernel
def tally_numbers(
    outputs: Reals, weights: Reals, is_linear: Mask, lowest: float, highest: float, votes: Votes
) -> None:
    """Write the mean and the deviation of each row's mixture of the members.

    This is Welford's update, so the mean is exact when all members give the same number. Trees stop
    at the end of the taught range, from `lowest` to `highest`. Beyond it, they follow the linear
    members, in full if those have at least half of the vote.
    """
    for row, vote in enumerate(votes):
        voters, total, mean, variance, linear_total, linear_mean = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for linear in True, False:
            linear_total, linear_mean = total, mean
            for member, weight in enumerate(weights):
                if is_linear[member] == linear and not np.isnan(outputs[row, member, 0]):
                    voters, total = voters + 1, total + weight
                    share, gap = weight / total, outputs[row, member, 0] - mean
                    mean += share * gap
                    between = (1 - share) * (variance + share * gap**2)
                    variance = between + share * outputs[row, member, 1] ** 2
        share = linear_total / total if voters else np.nan
        beyond = linear_mean - min(max(linear_mean, lowest), highest)
        vote[OUTCOME] = vote[ANSWER] = mean + beyond * (1 - share) * min(2 * share, 1)
        vote[VOTERS], vote[EVIDENCE] = voters, np.sqrt(variance)
