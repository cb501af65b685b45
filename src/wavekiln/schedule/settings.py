"""What the user asks of a schedule, besides the target."""

from dataclasses import dataclass

from wavekiln.schedule.tuning import Tuning


@dataclass(frozen=True)
class Settings:
    sparse: bool = False  # If so, zero blocks of weights are skipped.
    half_weights: bool = False
    threads: int = 1
    is_small: bool = False  # Little code and memory matter more than speed.
    shares_weights: bool = False  # If so, variants with other tiles read the same weights.
    is_math_fast: bool = False  # Rounding errors and NaN may reach neighbouring outputs.
    tuning: Tuning = ()
