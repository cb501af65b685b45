"""All that the scheduler knows of a processor. Its thresholds derive from these figures."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from wavekiln.schedule.matrix_unit import MatrixUnit

HOST_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")


@dataclass(frozen=True, kw_only=True)
class Processor:
    """A kind of core. Times are in cycles, sizes in bytes, and bandwidths in bytes per cycle.

    The defaults are a desktop core's, as fitted to measured kernels on Zen 1.
    """

    arithmetic_ports: int = 2
    load_ports: int = 2
    sum_latency: int = 4  # A sum must wait this long for its next term.
    tile_cycles: float = 2
    loop_cycles: float = 6
    step_cycles: float = 0.2  # Each step of a sum counts and branches.
    move_contention: float = 0.15  # A load or a store delays arithmetic by this much.
    # A short last axis of a sum, such as a filter's taps, is written out within these limits.
    unrolled_steps: int = 8
    unrolled_terms: int = 100
    # A loop of small kernels is written out whole while its multiply-adds can be cached as code.
    unrolled_loop_terms: int = 400
    inlined_terms: int = 2000  # A kernel with more multiply-adds hardly notices its own call.
    misprediction_cycles: float = 12
    horizontal_sum_cycles: float = 8
    call_cycles: float = 500  # This includes filling the pipeline and the caches for a kernel.
    small_kernel_cycles: float = 40  # Each of a chain of tiny kernels waits for the one before it.
    fetch_cycles: float = 0.4  # An instruction that runs once per call comes from the outer caches.
    # These functions take this many operations, and all others take one.
    function_costs: tuple[tuple[str, int], ...] = (
        *(("div", 4), ("sqrt", 4), ("exp", 14), ("tanh", 14), ("sigmoid", 18), ("erf", 18)),
        *(("log", 20), ("sin", 22), ("cos", 22), ("expm1", 22), ("log1p", 44)),
        *(("softplus", 22), ("pow", 85), ("tan", 55), ("asin", 32), ("acos", 34), ("atan", 30)),
        *(("atan2", 48), ("fmod", 18), ("mod", 24), ("floordiv", 40)),
    )

    # A vector may straddle two cache lines, so its move costs more than a broadcast.
    vector_move: float = 1.2
    # A long filter's windows straddle lines, so a load of one takes this many multiply-adds' time.
    window_load_cost: float = 3
    matrix_filter_gain: float = 2  # A matrix unit sums many filters this much faster.
    vector_widening: int = 1  # A narrow element takes this many operations on its way in.
    broadcast_widening: int = 2
    byte_product_operations: int = 3  # These multiply two widened bytes and add them to a sum.
    scalar_registers: int = 8  # These are free for the sums of a scalar kernel.
    has_scalar_operands: bool = False  # If so, a broadcast takes no vector register.
    has_spare_address_slots: bool = True  # If so, integer arithmetic hides behind a tile's sums.
    run_wait_cycles: float = 0  # A load of several scalars starts this long after a multiply-add.
    shuffle_cycles: float = 2  # This reverses a vector, or takes every other element.
    gather_cycles_per_lane: float = 0.9
    scatter_cycles_per_lane: float = 1.2
    # Each of these is worth this many multiply-adds: storing and reloading a number, and fetching
    # a weight into one lane.
    round_trip_cost: float = 8
    weight_fetch_cost: float = 1.2

    cache_line: int = 64
    first_cache: int = 32 << 10
    second_cache: int = 512 << 10
    aliasing_stride: int = 1024  # Rows a multiple of this apart crowd into few cache sets.
    concurrent_prefetches: int = 16  # More lines than this would wait for each other.
    second_cache_bandwidth: float = 24
    outer_bandwidth: float = 16
    # A byte takes this long while the working set is cached, and longer for each doubling after.
    cached_byte_cycles: float = 0.02
    cycles_per_doubling: float = 0.035
    has_little_memory: bool = False  # If so, memory is saved at some cost in speed.

    least_task_cycles: float = 2500  # This is several times what a fork and its misses cost.
    border_cycles: float = 20  # Two cores that store side by side take cache lines from each other.

    @property
    def usable_first_cache(self) -> int:
        """One operand may fill this much, beside the others and the stack."""
        return self.first_cache * 5 // 8

    @property
    def usable_second_cache(self) -> int:
        return self.second_cache * 3 // 4

    @property
    def block_room(self) -> float:
        """A block of a product's broadcast operand and of its result may take this much."""
        return self.usable_second_cache / 4

    @property
    def panel_room(self) -> float:
        """The operand that a product reads as vectors stays cached up to this size."""
        return self.usable_second_cache / 2

    @property
    def rows_per_panel_fetch(self) -> float:
        """A larger panel is fetched anew for each block, which must then have so many rows."""
        return 8 * self.second_cache_bandwidth


@dataclass(frozen=True, kw_only=True)
class Machine(Processor):
    """A processor with an instruction set. One instruction set serves many processors."""

    lanes: int  # A lane has 32 bits.
    registers: int  # Only vector registers count.
    byte_type: str = "uint8"  # The dot instruction multiplies these bytes by int8 weights.
    has_byte_dot: bool = False
    scalar_dot_bytes: int = 0  # If any, a dot takes so many bytes, and its sum is a scalar.
    has_load_runs: bool = False  # One instruction loads neighbouring floats into scalars.
    groups: tuple[int, ...] = ()  # One load can repeat so many floats over a vector.
    pointer_bits: int = 64
    matrix_unit: MatrixUnit | None = None

    @property
    def carry_registers(self) -> int:
        """A loop's carries may take so many, since its sums need the others."""
        return self.registers // 4

    def with_caches(self, scale: float) -> "Machine":
        first, second = (int(scale * size) for size in (self.first_cache, self.second_cache))
        return replace(self, first_cache=first, second_cache=second)


DESKTOP = Processor()


@cache
def host_processor(caches: Path = HOST_CACHES) -> Processor:
    """A desktop core with this computer's caches, as far as the system states them."""
    sizes = {}
    for folder in caches.glob("index*"):
        try:
            level, kind, size = ((folder / x).read_text() for x in ("level", "type", "size"))
            if kind.strip() != "Instruction":
                sizes[int(level)] = int(size.strip().removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return replace(
        DESKTOP,
        first_cache=sizes.get(1) or DESKTOP.first_cache,
        second_cache=sizes.get(2) or DESKTOP.second_cache,
    )
