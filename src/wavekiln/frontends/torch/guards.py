"""Turns a symbolic number into the plain bool or integer that Python or PyTorch asks for."""

from typing import Any

from wavekiln.errors import UnsupportedError
from wavekiln.frontends.torch.conditions import Conditions, current_conditions
from wavekiln.frontends.torch.ratios import Ratio
from wavekiln.frontends.torch.stand_ins import offer_stand_ins
from wavekiln.operators.traced import Traced
from wavekiln.symbolic import Dim, Expression, bounds, dim_max, dim_min, symbols_in

MOST_CASES = 8  # A number with so few values may become a plain one, by trying each.


def recording_conditions() -> Conditions | None:
    """The conditions of this run, unless it only follows the example for now."""
    conditions = current_conditions.get()
    return None if conditions is None or conditions.follows_example else conditions


def plain_bool(
    conditions: Conditions, condition: Dim | Traced, example: bool, is_assertion: bool = False
) -> bool:
    if isinstance(condition, Traced) or not conditions.knows(dim_max(condition, -1 - condition)):
        offer_stand_ins()
    return conditions.decide(condition, example, is_assertion)


def plain_number(conditions: Conditions, form: Dim | Ratio | None, example: Any) -> Any:
    offer_stand_ins()
    if not isinstance(form, Expression):
        raise _refusal(conditions, form.numerator if isinstance(form, Ratio) else form)
    if conditions.knows(form - example) and conditions.knows(example - form):
        return example
    low, high = bounds(form)
    if high - low >= MOST_CASES:
        raise _refusal(conditions, form)
    # Every run tests the cases in one order, so that the runs form a tree.
    for case in range(int(low), int(high)):
        if plain_bool(conditions, dim_min(form - case, case - form), example == case):
            return case
    return int(high)


def _refusal(conditions: Conditions, form: Dim | None) -> UnsupportedError:
    if form is None or all(symbol.serial > 0 for symbol in symbols_in(form)):
        return conditions.refuse(
            "this needs a plain Python number, but data decides it; "
            "keep it in a tensor, and write a loop with torch.while_loop"
        )
    return conditions.refuse(
        "this needs a plain Python number, as range() and split() do, "
        f"but gets one that follows the open size {next(symbols_in(form))}; fix that size, "
        "use tensor operators, or put the loop in torch.jit.script or PyTorch's scan"
    )
