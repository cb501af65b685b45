"""Builds the bundle of a `.nam` file together with the C loop that plays sound through it."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.measuring import Key, Work
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options
from wavekiln.toolchain.build import build_library


class Recipe(NamedTuple):
    path: Path
    block: int
    target: str = "native"
    compiler: str | None = None  # as in CC


class Build(NamedTuple):
    library: Path
    weights: bytes
    multiply_adds: int  # per sample


class Player:
    def __init__(self, build: Build) -> None:
        self.build, self._library = build, ctypes.CDLL(str(build.library))
        self._library.player_open.restype = ctypes.c_void_p
        size = ctypes.c_size_t(len(build.weights))
        self._model = ctypes.c_void_p(self._library.player_open(build.weights, size))
        if not self._model:
            raise RuntimeError("the bundle did not start")
        weakref.finalize(self, self._library.player_close, self._model)

    def playing(self, sound: np.ndarray) -> Work:
        """One call plays all of `sound`, which must be a whole number of blocks."""
        source, result = (np.ctypeslib.as_ctypes(x) for x in (sound, np.empty_like(sound)))
        play, frames = self._library.player_play, ctypes.c_size_t(len(sound))
        return lambda: play(self._model, source, result, frames)


def make_players(recipes: Mapping[Key, Recipe]) -> dict[Key, Player]:
    with ProcessPoolExecutor() as pool:
        builds = list(pool.map(_build, recipes.values()))
    return dict(zip(recipes, map(Player, builds), strict=True))


def noise(frames: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 0.1, frames).astype(np.float32)


def _build(recipe: Recipe) -> Build:
    bundle = make_bundle(recipe.path, checked_options(block=recipe.block, target=recipe.target))
    if bundle.manifest.channels != (1, 1):
        raise ValueError(f"{recipe.path} is not a mono model")
    loop = {"player.c": Path(__file__).with_suffix(".c").read_text()}
    with mock.patch.dict(os.environ, {"CC": recipe.compiler} if recipe.compiler else {}):
        library = build_library(bundle.sources | loop)
    multiply_adds = (bundle.manifest.report.multiply_adds or 0) // recipe.block
    return Build(library, bytes(bundle.weights), multiply_adds)
