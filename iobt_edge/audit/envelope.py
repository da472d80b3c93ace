"""A summary of each channel's readings over time, in fixed memory, that keeps every peak."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from iobt_edge.audit.periods import Period
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.protocol import ERROR_CODES

BINS = 1024  # of time, of which over half are in use: about one for each pixel of a plot
FIRST_WIDTH = 2.0**-20  # seconds in a bin, which double whenever the recording outgrows the bins
USUAL = (0.05, 0.95)  # the quantiles between which a channel's readings are usual
MAX_EXCURSION = 3  # usual ranges by which a reading may lie outside that range, and be on scale


@dataclass(frozen=True)
class Trace:
    """One channel, by bin of time. A bin without readings is NaN."""

    start: float
    width: float  # of a bin, in seconds
    lows: Readings
    highs: Readings
    samples: Readings  # one reading of each bin, drawn at random

    def usual_range(self, faults: Iterable[Period]) -> tuple[float, float]:
        """The range of most readings, leaving out faults and error codes. It needs a reading."""
        sound = _best_of(self.samples, self._outside(faults))
        low, high = np.quantile(sound.astype(float), USUAL)
        if low == high:  # it mostly rests, so its few other readings are what matters
            sound = _best_of(np.append(self.lows, self.highs), np.tile(self._outside(faults), 2))
            low, high = sound.min(), sound.max()
        return float(low), float(high)

    def scale(self, usual: tuple[float, float]) -> tuple[float, float]:
        """The range to plot: all readings but those so far out that they would flatten the rest."""
        (low, high), extremes = usual, np.append(self.lows, self.highs).astype(float)
        reach = MAX_EXCURSION * (high - low)
        near = extremes[(low - reach <= extremes) & (extremes <= high + reach)]
        return float(near.min(initial=low)), float(near.max(initial=high))

    def _outside(self, periods: Iterable[Period]) -> Mask:
        starts = self.start + self.width * np.arange(len(self.lows))
        outside = np.ones(len(starts), np.bool_)
        for period in periods:
            outside &= (starts + self.width <= period.start) | (starts > period.until(math.inf))
        return outside


class Envelope:
    """The lowest and the highest reading of each channel in each bin of time, and a random one."""

    def __init__(self, channels: int) -> None:
        self.start = self.end = math.nan
        self.counts = np.zeros(channels, np.int64)  # of readings
        self._width, self._rng = FIRST_WIDTH, np.random.default_rng(0)
        self._lows, self._highs = np.full((2, BINS, channels), np.nan, np.float32)
        # A random key in the real part, and the reading in the imaginary part. Complex numbers
        # are ordered by their real part, so the minimum is a uniform draw.
        self._samples = np.full((BINS, channels), complex(np.nan, np.nan), np.complex64)

    def add(self, times: Reals, values: Reals) -> None:
        if math.isnan(self.start):
            self.start = float(times[0])
        self.end = float(times[-1])
        self.counts += np.count_nonzero(~np.isnan(values), axis=0)
        if (needed := (self.end - self.start) / self._width) >= BINS:
            self._widen(2 ** int(needed / BINS).bit_length())
        bins, firsts = np.unique(self._bins_of(times), return_index=True)
        keyed = self._rng.random((len(times), 1)) + 1j * values
        for table, pick, new in (
            (self._lows, np.fmin, values),
            (self._highs, np.fmax, values),
            (self._samples, np.fmin, keyed),
        ):
            table[bins] = pick(table[bins], pick.reduceat(new, firsts))

    def trace(self, channel: int) -> Trace:
        used = slice(int((self.end - self.start) / self._width) + 1)
        tables = self._lows, self._highs, self._samples.imag
        return Trace(self.start, self._width, *(table[used, channel] for table in tables))

    def _bins_of(self, times: Reals) -> Indices:
        return ((times - self.start) / self._width).astype(np.int64)

    def _widen(self, factor: int) -> None:
        self._width *= factor
        firsts = np.arange(0, BINS, min(factor, BINS))
        for table, pick in (self._lows, np.fmin), (self._highs, np.fmax), (self._samples, np.fmin):
            table[: len(firsts)] = pick.reduceat(table, firsts)
            table[len(firsts) :] *= np.nan


def _best_of(readings: Readings, sound: Mask) -> Readings:
    """The sound readings that are no error codes. Failing that, the nearest to it that exist."""
    known = ~np.isnan(readings)
    plausible = known & ~np.isin(readings, np.array(ERROR_CODES, np.float32))
    return next(readings[mask] for mask in (plausible & sound, plausible, known) if mask.any())
