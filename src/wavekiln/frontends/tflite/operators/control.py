"""Variables, branches and loops."""

from collections.abc import Sequence

from wavekiln.errors import ModelError, UnsupportedError
from wavekiln.frontends.tflite.files import Subgraph
from wavekiln.frontends.tflite.registry import Item, Site, operator
from wavekiln.frontends.tflite.tensors import Handle, Tensor
from wavekiln.operators.control import Tensors, branch, scan
from wavekiln.operators.traced import Traced
from wavekiln.primitives.known import known_value

ENDLESS_STEPS = 2**31 - 1
MOST_UNROLLED_STEPS = 1024


@operator("VAR_HANDLE")
def var_handle(*, container: str | None = None, shared_name: str | None = None) -> Handle:
    return Handle((container or "", shared_name or ""))


@operator("READ_VARIABLE")
def read_variable(variable: Handle, *, site: Site) -> Traced:
    return site.variables.read(variable.key)


@operator("ASSIGN_VARIABLE")
def assign_variable(variable: Handle, value: Tensor, *, site: Site) -> list[Item]:
    """Not inside a loop or branch that data decide."""
    site.variables.assign(variable.key, value.data)
    return []


@operator("CALL_ONCE")
def call_once(*, init_subgraph_index: int, site: Site) -> list[Item]:
    """It runs at compile time, and gives the variables their first values."""
    with site.variables.initializing():
        return site.call(site.file.subgraph(init_subgraph_index), [])


def _items(inputs: Sequence[Tensor | Handle]) -> list[Item]:
    return [x if isinstance(x, Handle) else x.data for x in inputs]


def _tensors(items: Sequence[Item]) -> list[Traced]:
    tensors = [x for x in items if isinstance(x, Traced)]
    if len(tensors) < len(items):
        raise UnsupportedError("data cannot decide which variable a handle names")
    return tensors


def _known_truth(condition: Traced) -> bool | None:
    known = known_value(condition.value)
    return None if known is None or known.dtype == object else bool(known.item())


@operator("IF")
def if_else(
    condition: Tensor,
    *inputs: Tensor | Handle,
    then_subgraph_index: int,
    else_subgraph_index: int,
    site: Site,
) -> Sequence[Item]:
    def side(index: int) -> list[Item]:
        return site.call(site.file.subgraph(index), _items(inputs))

    if (truth := _known_truth(condition.data)) is not None:
        return side(then_subgraph_index if truth else else_subgraph_index)
    with site.variables.guarded():
        return branch(
            condition.data,
            lambda: _tensors(side(then_subgraph_index)),
            lambda: _tensors(side(else_subgraph_index)),
        )


@operator("WHILE")
def while_loop(
    *inputs: Tensor | Handle, cond_subgraph_index: int, body_subgraph_index: int, site: Site
) -> list[Item]:
    """Shapes stay the same, unless the number of steps is known and at most 1,024."""
    test, body = map(site.file.subgraph, (cond_subgraph_index, body_subgraph_index))
    items = _items(inputs)
    try:
        with site.variables.guarded():
            return _rolled(test, body, items, site)
    except (ModelError, UnsupportedError):
        for _ in range(MOST_UNROLLED_STEPS + 1):
            truth = _known_truth(_condition(test, items, site))
            if truth is None:
                break
            if not truth:
                return items
            items = site.call(body, items)
        raise


def _condition(test: Subgraph, items: Sequence[Item], site: Site) -> Traced:
    (condition,) = _tensors(site.call(test, items))
    return condition.astype(bool).reshape(())


def _rolled(test: Subgraph, body: Subgraph, items: list[Item], site: Site) -> list[Item]:
    # Weights arrive as values that the body passes on, and must stay constants.
    pairs = zip(body.inputs, body.outputs, items, strict=True)
    changing = [place for place, (old, new, _) in enumerate(pairs) if old != new]

    def merged(carries: Tensors) -> list[Item]:
        own = dict(zip(changing, carries[1:], strict=True))
        return [own.get(place, item) for place, item in enumerate(items)]

    def carried(values: list[Item]) -> Tensors:
        return [_condition(test, values, site), *_tensors([values[place] for place in changing])]

    def step(carries: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
        return carried(site.call(body, merged(carries))), []

    return merged(scan(step, carried(items), [], ENDLESS_STEPS, stops=True)[0])
