"""Recipes as instructions for C."""

import itertools

import numpy as np
import pytest
from support.traced_runs import noise

from wavekiln.bundle.weights import HEADER
from wavekiln.compiler.recipe import WeightPool
from wavekiln.errors import UnsupportedError
from wavekiln.ir import Parameter, Trace
from wavekiln.operators.arithmetic import sqrt, tanh, where
from wavekiln.operators.shapes import pad_axis
from wavekiln.operators.traced import Traced, constant
from wavekiln.player.recipes import Action, nests, translate
from wavekiln.primitives import Reduce

WEIGHTS = noise(4, 6)
RECIPES = {
    "moves": lambda x: [pad_axis(x.transpose(), 1, 1, 2), x.narrow(1, 2, 3)],
    "arithmetic": lambda x: [-x / sqrt(x * x + 2) - x.narrow(0, 1, 1)],
    "products": lambda x: [(x.astype(np.float64) @ constant(noise(6, 5), np.float64)).astype("f4")],
    "sums": lambda x: [Traced(Reduce("add", (1,))(x.value))],
    "masks": lambda x: [where(constant(np.arange(6) % 3 == 0, bool), x, 7)],
    "tables": lambda x: [constant([-1, 0, 5], np.int32), constant([1, 2, 3], np.uint8), x],
}


def expanded(start, loops):
    counts = [range(count) for count, *_ in loops]
    strides = np.reshape([strides for _, *strides in loops], (len(loops), len(start))).astype(int)
    return [start + np.array(index, int) @ strides for index in itertools.product(*counts)]


def followed(instructions, size):
    """As player_compiled.c does it."""
    values, words = np.zeros(instructions.value_count), list(instructions.words)
    values[1 : 1 + WEIGHTS.size] = WEIGHTS.ravel()
    file = np.zeros(size // 4, np.float32)
    results = {
        Action.CONSTANT: lambda to, a, b: instructions.constants[a],
        Action.ADD: lambda to, a, b: values[a] + values[b],
        Action.SUB: lambda to, a, b: values[a] - values[b],
        Action.MUL: lambda to, a, b: values[a] * values[b],
        Action.DIV: lambda to, a, b: values[a] / values[b],
        Action.SQRT: lambda to, a, b: np.sqrt(values[a]),
        Action.ADD_PRODUCT: lambda to, a, b: values[to] + values[a] * values[b],
    }
    while words[0] != Action.END:
        action, rank, *start = words[:5]
        for to, a, b in expanded(start, np.reshape(words[5 : 5 + 4 * rank], (rank, 4))):
            if action in results:
                values[to] = results[action](to, a, b)
            else:
                (file if action == Action.STORE else file.view(np.uint32))[to] = values[a]
        del words[: 5 + 4 * rank]
    return file


def recipe_of(function):
    parameter = Parameter(WEIGHTS)
    pool = WeightPool({parameter: 0})
    with Trace():
        for result in function(Traced(parameter())):
            pool.offset(result.value)
    return pool.recipe(b""), parameter


def translated(recipe):
    return translate(recipe, [1 + np.arange(WEIGHTS.size).reshape(WEIGHTS.shape)], WEIGHTS.size)


@pytest.mark.parametrize("name", RECIPES)
def test_instructions_make_the_weights_file(name):
    recipe, parameter = recipe_of(RECIPES[name])
    want = np.frombuffer(recipe.follow([parameter])[HEADER.size :], np.float32)
    got = followed(translated(recipe), recipe.size)
    if name == "tables":
        assert got.tobytes() == want.tobytes()
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6 * (name != "moves"))


def test_a_step_that_c_cannot_follow_is_refused():
    with pytest.raises(UnsupportedError, match="tanh"):
        translated(recipe_of(lambda x: [tanh(x)])[0])


def test_nests_give_back_any_rows():
    random = np.random.default_rng(0)
    for count in range(40):
        rows = random.integers(0, 2, (count, 2)).cumsum(axis=0)
        assert [list(x) for nest in nests(rows) for x in expanded(*nest)] == rows.tolist()


def test_a_transposition_is_one_nest():
    places = np.arange(600).reshape(10, 20, 3).transpose(2, 0, 1).reshape(-1, 1)
    assert nests(places) == [([0], ((3, 1), (200, 3)))]
