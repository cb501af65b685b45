"""The Cortex-M cores, which issue in order and run from memory that needs no cache.

These figures are rounded instruction timings. No chip was measured, so they rank tilings much as
a count of instructions does.
"""

from dataclasses import replace

from wavekiln.schedule.machine import Processor

UNCACHED = 1 << 30  # Everything is equally near, so no loop is cut into blocks or strips.

M4 = Processor(
    arithmetic_ports=1,
    load_ports=1,
    move_contention=1,  # A load takes the slot of an operation.
    sum_latency=1,
    tile_cycles=6,
    loop_cycles=3,
    step_cycles=2,
    unrolled_steps=20,
    unrolled_terms=512,
    misprediction_cycles=2,
    call_cycles=30,
    fetch_cycles=1,
    scalar_registers=13,
    has_spare_address_slots=False,
    run_wait_cycles=3,
    byte_product_operations=1,
    vector_move=1,
    vector_widening=0,  # Loads extend bytes for nothing.
    broadcast_widening=0,
    round_trip_cost=3,
    cache_line=4,
    first_cache=UNCACHED,
    second_cache=UNCACHED,
    has_little_memory=True,
)
M33 = M4
# It issues a load beside an operation, and a sum of floats waits for its last term.
M7 = replace(M4, move_contention=0.5, sum_latency=3, step_cycles=1, misprediction_cycles=6)
# A vector instruction takes two cycles, in which a load overlaps with arithmetic. The unit of time
# here is those two.
M55 = replace(
    M4,
    move_contention=0.7,
    step_cycles=1,
    byte_product_operations=2,
    horizontal_sum_cycles=6,
    shuffle_cycles=2,
    gather_cycles_per_lane=0.5,
    scatter_cycles_per_lane=0.5,
    has_scalar_operands=True,
)
