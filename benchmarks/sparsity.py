"""Speed against sparsity, beside the ideal 1 / density.

python -m benchmarks.sparsity docs/sparsity.png
"""

import sys
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

import wavekiln as wk
from benchmarks.measuring import print_header, print_row, race
from wavekiln.operators.convolution import conv
from wavekiln.operators.traced import Traced, parameter

ZEROS = (0.0, 0.25, 0.5, 0.75, 0.9, 0.95)
rng = np.random.default_rng(0)


def pruned(shape: tuple[int, ...], block: tuple[int, int], zeros: float) -> np.ndarray:
    keep = np.kron(
        rng.random((shape[0] // block[0], shape[1] // block[1])) >= zeros, np.ones(block)
    )
    return (rng.standard_normal(shape).T * keep.T).T.astype(np.float32)


def convolution(zeros: float) -> Callable[[Traced], Traced]:
    return lambda x: conv(x, parameter(pruned((256, 256, 3), (4, 4), zeros)), pads=[(1, 1)])


def matrix(zeros: float) -> Callable[[Traced], Traced]:
    return lambda x: parameter(pruned((1024, 1024), (16, 4), zeros)) @ x


LAYERS = {
    "Convolution, 256 channels, 3 taps, 512 frames, 4x4 blocks": (convolution, (1, 256, 512)),
    "Matrix times vector, 1024x1024, 16x4 blocks": (matrix, (1024,)),
}


def speed_ups(layer: Callable[[float], Callable[[Traced], Traced]], x: np.ndarray) -> list[float]:
    models = {str(zeros): wk.compile(layer(zeros), example=(x,)) for zeros in ZEROS}
    dense, *_ = seconds = [*race({n: lambda m=m: m(x) for n, m in models.items()}).values()]
    return [dense / time for time in seconds]


def main() -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    plot, smooth = figure.subplots(), np.linspace(0, max(ZEROS), 100)
    plot.plot(100 * smooth, 1 / (1 - smooth), "--", color="grey", label="Ideal: 1 / density")
    print_header("Layer", *(f"{zeros:.0%}" for zeros in ZEROS))
    for name, (layer, shape) in LAYERS.items():
        ratios = speed_ups(layer, rng.standard_normal(shape).astype(np.float32))
        print_row([name, *(f"{ratio:.1f}" for ratio in ratios)])
        plot.plot(100 * np.array(ZEROS), ratios, "o-", label=name)
    plot.set(xlabel="Zero blocks, %", ylabel="Times the dense kernel's speed", yscale="log")
    plot.set_yticks(ticks := [1, 2, 5, 10, 20], map(str, ticks))
    plot.legend(frameon=False, fontsize=9)
    figure.savefig(sys.argv[1], dpi=100)


if __name__ == "__main__":
    main()
