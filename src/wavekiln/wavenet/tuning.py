"""Settles the strategy `auto` by timing each one on this computer."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wavekiln.codegen.targets import host_identity
from wavekiln.model.noise import noise_feeds
from wavekiln.model.timing import least_times, timed
from wavekiln.toolchain.cache import cached_bytes, digest
from wavekiln.wavenet.design import Design
from wavekiln.wavenet.graph import compile_engine
from wavekiln.wavenet.strategies import Plan, possible_plans

TIMED_STEPS = 256


def fastest_plan(design: Design, threads: int | None, options: Mapping[str, Any]) -> Plan:
    plans = possible_plans(design, threads)

    def seconds(plan: Plan) -> float:
        model = compile_engine(design, plan, **options)
        frames, batch = max(min(TIMED_STEPS, design.chunk) // design.repeat, 1), design.batch
        shapes = {"selectors": (0, batch), "forced": (batch, 0)}
        feeds = noise_feeds(model.bundle.manifest, batch=frames, shapes=shapes)
        feeds["temperature"] = np.ones((), np.float32)
        # One plan runs at a time, or its workers would spin beside another's.
        with closing(model.stream()) as stream:
            return float(least_times(timed(partial(stream.push, feeds)))[0])

    def measured() -> bytes:
        return bytes([plans.index(min(plans, key=seconds))])

    key = digest(host_identity(), repr((replace(design, weights={}), plans, options)))
    return plans[cached_bytes("tunings", key, measured)[0] if plans[1:] else 0]
