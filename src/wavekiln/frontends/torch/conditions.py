"""What one run of a module assumed about lengths and data, and what follows from that."""

from collections.abc import Callable, Container, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.torch.locations import Location
from wavekiln.ir import Node, Trace, current_trace, origin
from wavekiln.ir.interface import TIME
from wavekiln.ir.tracing import serials
from wavekiln.operators.dims import ENDLESS
from wavekiln.operators.long_signals import for_any_signal, holds_up_to
from wavekiln.operators.sizes import measure
from wavekiln.operators.traced import Traced
from wavekiln.primitives import Require
from wavekiln.symbolic import Dim, Symbol, bounds, evaluate, is_at_least, substitute, symbols_in

LONGEST_FORMULA = 100  # This many characters of a condition are worth showing in a message.
SHORT_SIGNAL = "the signal is too short for the way that a stream takes here"

Division = tuple[Dim, int]  # the dividend and the divisor


class Restart(BaseException):
    """The run must begin again, with what it has learnt. No `except Exception` may stop it."""


class ExampleTooShort(Restart):
    """A stream counts as long, and the example is too short to take the same way."""


@dataclass(frozen=True)
class Decision:
    condition: Dim | Traced  # a margin that is at least zero, or a bool, on the way that was taken
    outcome: bool  # of the test as the module wrote it
    location: Location
    serial: int  # later than the nodes before it, and earlier than those after it
    checks: tuple[Node, ...]  # which stop a run that would go the other way


class Conditions:
    """`forced` are the outcomes of the first decisions. Later ones follow the example."""

    def __init__(
        self,
        forced: Sequence[bool],
        locate: Callable[[], Location],
        lowered: Container[Division] = (),
        max_frames: int | None = None,
    ) -> None:
        """The `lowered` divisions leave a whole divisor where they would leave no remainder."""
        self.lowered = lowered
        self.divisions: dict[Division, None] = {}  # of a streamed signal's length
        self.decisions: list[Decision] = []
        self.locate = locate
        self.follows_example = False  # While this is set, nothing is traced or recorded.
        self.is_indexing = False
        self.max_frames = max_frames
        self.accepts_short_example = False  # This is set for a run that only measures its tensors.
        self.refusal: UnsupportedError | None = None
        self._forced = forced
        self._trace: Trace = current_trace()
        self._margins: dict[Dim, None] = {}
        self._narrowed: dict[Symbol, Dim] = {}

    @property
    def is_in_region(self) -> bool:
        return current_trace() is not self._trace

    def knows(self, margin: Dim) -> bool:
        """Whether `margin >= 0` follows from the symbols' bounds and the conditions so far."""
        low, high = bounds(margin)
        if low >= 0 or high < 0:
            return low >= 0
        if margin in self._margins or bounds(substitute(margin, self._narrowed))[0] >= 0:
            return True
        return any(is_at_least(margin, known) for known in self._margins)

    def refuse(self, problem: str) -> UnsupportedError:
        """The run is refused even if the module catches this, since PyTorch would not raise it."""
        self.refusal = UnsupportedError(f"{self.locate()}: {problem}")
        return self.refusal

    def rely_on(self, margin: Dim) -> None:
        """A stream's signal counts as long, so a short one must be stopped at its end."""
        if bounds(margin)[0] >= 0 > bounds(for_any_signal(margin))[0]:
            location = self.locate()
            if not location.is_assertion and margin not in self._margins:
                Require(margin, f"{location}: {SHORT_SIGNAL}").apply()
                self._margins[margin] = None

    def require(self, margin: Dim, problem: str) -> None:
        """Each run checks that `margin >= 0`, unless that is known."""
        if bounds(margin)[1] < 0:
            raise ModelError(problem)
        if not self.knows(margin):
            Require(margin, problem).apply()
            self._learn(margin)

    def decide(self, condition: Dim | Traced, example: bool, is_assertion: bool = False) -> bool:
        """The outcome of a test that the module makes: a margin that is at least 0, or a bool."""
        if self.follows_example:
            return example
        proven = self._proven(condition)
        if proven == example:
            return example
        location = self.locate()
        location = replace(location, is_assertion=location.is_assertion or is_assertion)
        if proven is not None:
            if isinstance(condition, Traced) or not _is_timed(condition):
                return proven
            if location.is_assertion or self.accepts_short_example:
                return example  # An upper limit on the length does not stop a stream.
            margin = condition if example else -1 - condition
            if holds_up_to(margin, self.max_frames):
                Require(margin, f"{location} takes another way for a longer one").apply()
                return example
            raise ExampleTooShort(location)
        if self.is_in_region and isinstance(condition, Traced) and not location.is_assertion:
            raise UnsupportedError(
                f"{location}: a loop's or a branch's body makes a Python choice by data; "
                "use torch.where or torch.cond"
            )
        number, trace = len(self.decisions), current_trace()
        is_forced = number < len(self._forced) and not self.is_in_region
        outcome = self._forced[number] if is_forced else example
        if not outcome:
            condition = ~condition if isinstance(condition, Traced) else -1 - condition
        serial, earlier = next(serials), len(trace.effects)
        with origin(str(location)):
            self._check(condition, location)
        if not self.is_in_region:
            checks = tuple(trace.effects[earlier:])
            self.decisions.append(Decision(condition, outcome, location, serial, checks))
        return outcome

    def _proven(self, condition: Dim | Traced) -> bool | None:
        if isinstance(condition, Traced):
            return None
        return True if self.knows(condition) else False if self.knows(-1 - condition) else None

    def _check(self, condition: Dim | Traced, location: Location) -> None:
        subject = "the data" if isinstance(condition, Traced) else "these sizes"
        problem = (
            f"this assertion fails for {subject}"
            if location.is_assertion
            else f"for {subject}, this code goes a way that was not compiled"
        )
        if isinstance(condition, Traced):
            Require(measure(condition.astype(np.int64), 0, 1) - 1, problem).apply()
            return
        self._learn(condition)
        needs = f"{condition} >= 0"
        if len(symbols := set(symbols_in(condition))) == 1:
            (symbol,) = symbols
            least = bounds(self._narrowed.get(symbol, symbol.dim))[0]
            if least > symbol.low and bounds(substitute(condition, self._narrowed))[0] >= 0:
                needs = f"{symbol} >= {least}"
        is_short = len(needs) <= LONGEST_FORMULA
        Require(condition, f"{problem}; it needs {needs}" if is_short else problem).apply()

    def _learn(self, margin: Dim) -> None:
        if self.is_in_region:
            return  # A region may not run at all.
        self._margins[margin] = None
        if len(symbols := set(symbols_in(margin))) == 1:
            (symbol,) = symbols
            least = _least_value(margin, symbol)
            if least > bounds(self._narrowed.get(symbol, symbol.dim))[0]:
                self._narrowed[symbol] = replace(symbol, low=least).dim


def _is_timed(margin: Dim) -> bool:
    return TIME in symbols_in(margin)


def _least_value(margin: Dim, symbol: Symbol) -> float:
    """A bound below which `margin` is proven to be negative."""
    if not 0 <= symbol.low < ENDLESS or evaluate(margin, {symbol: int(symbol.low)}) >= 0:
        return symbol.low
    failing, passing = int(symbol.low), int(min(symbol.high, ENDLESS))
    while passing - failing > 1:
        middle = (failing + passing) // 2
        if evaluate(margin, {symbol: middle}) >= 0:
            passing = middle
        else:
            failing = middle
    below = substitute(margin, {symbol: replace(symbol, high=failing).dim})
    return passing if bounds(below)[1] < 0 else symbol.low


current_conditions: ContextVar[Conditions | None] = ContextVar("conditions", default=None)
