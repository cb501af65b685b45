"""Replaces parts of a graph by ones that the target computes faster.

Results stay the same but for rounding. No rule reads a trained weight. A rule may give a stream
further states, which come last among the inputs and the outputs.
"""

from functools import partial

from wavekiln.ir import Graph
from wavekiln.primitives import History
from wavekiln.schedule.algorithms.blocked_scans import match_narrow_filter
from wavekiln.schedule.algorithms.byte_histories import with_byte_histories
from wavekiln.schedule.algorithms.byte_products import match_byte_product, match_second_offset
from wavekiln.schedule.algorithms.byte_recurrences import match_byte_recurrence
from wavekiln.schedule.algorithms.full_overwrites import match_full_overwrite
from wavekiln.schedule.algorithms.joint_loops import join_independent_loops
from wavekiln.schedule.algorithms.linear_chains import match_linear_chain
from wavekiln.schedule.algorithms.long_filters import partition_long_filters
from wavekiln.schedule.algorithms.matching import replace_matches
from wavekiln.schedule.algorithms.packed_products import match_packed_product
from wavekiln.schedule.algorithms.reciprocals import match_division
from wavekiln.schedule.algorithms.requantisation import match_requantisation
from wavekiln.schedule.algorithms.stacked_recurrences import match_stacked_recurrences
from wavekiln.schedule.algorithms.winograd import match_convolution
from wavekiln.schedule.machine import Machine
from wavekiln.schedule.settings import Settings


def choose_algorithms(graph: Graph, machine: Machine, settings: Settings) -> Graph:
    graph = with_byte_histories(graph, machine)
    graph = replace_matches(graph, match_byte_recurrence)
    graph = replace_matches(graph, partial(match_byte_product, machine=machine))
    graph = replace_matches(graph, match_packed_product)
    graph = replace_matches(graph, match_second_offset)
    graph = replace_matches(graph, match_requantisation)
    is_tight = settings.is_small or machine.has_little_memory
    # The next ones make new weights, which have no zero blocks, depend on the inputs' shapes and
    # may not fit in half precision.
    if not (settings.sparse or settings.shares_weights or settings.half_weights):
        graph = replace_matches(graph, match_linear_chain)
        # Winograd's weights are larger. It also mixes neighbouring frames, and in a stream some
        # of those are junk.
        is_stream = any(isinstance(node.primitive, History) for node in graph.nodes)
        if not is_tight:
            stack = partial(match_stacked_recurrences, machine=machine, is_stream=is_stream)
            graph = replace_matches(graph, stack)
        # A matrix unit's products cost less than Winograd's transforms, which magnify errors.
        if not (is_tight or is_stream or machine.matrix_unit):
            match = partial(match_convolution, machine=machine, is_fast=settings.is_math_fast)
            graph = replace_matches(graph, match)
    if not is_tight:
        graph = replace_matches(graph, match_narrow_filter)
        graph = join_independent_loops(graph, machine)
    graph = replace_matches(graph, match_full_overwrite)
    graph = partition_long_filters(graph, machine, settings)
    return replace_matches(graph, match_division)
