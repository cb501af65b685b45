"""What the user asks of a schedule, besides the target."""

from dataclasses import dataclass

from wavekiln.schedule.tuning import Tuning


@dataclass(frozen=True)
class Settings:
    sparse: bool = False  # skip zero blocks of weights
    half_weights: bool = False
    threads: int = 1
    is_small: bool = False  # little code and memory matter more than speed
    shares_weights: bool = False  # with other variants, whose tiles differ
    is_math_fast: bool = False  # rounding errors and NaN may reach neighbouring outputs
    tuning: Tuning = ()
