"""`compile`, and the two caches that spare it the work.

A file and its options lead to a whole bundle. Failing that, the imported graph without its
weights leads to the C and a recipe, so a second model of one architecture runs no pass.
"""

import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from wavekiln.bundle import Bundle
from wavekiln.bundle.weights import aligned_room
from wavekiln.codegen.targets import runs_here
from wavekiln.compiler.footprint import check_ram, with_code_size
from wavekiln.compiler.jobs import (
    Job,
    import_jobs,
    large_constants,
    parameter_origins,
    pooled_parameters,
)
from wavekiln.compiler.kinds import is_chain, is_path, stages_of
from wavekiln.compiler.options import Options, Shapes, checked_options
from wavekiln.compiler.recipe import Architecture
from wavekiln.errors import ModelError, naming_the_file
from wavekiln.frontends.framing import Framing
from wavekiln.ir import Network, Parameter
from wavekiln.ir.printer import format_graph
from wavekiln.model import Model
from wavekiln.primitives import PackedCall
from wavekiln.toolchain.cache import cached_bytes, digest, find_in_place, store_bytes

if TYPE_CHECKING:
    from wavekiln.ir.interface import Entry
    from wavekiln.schedule.stages import Schedule

# Told what is being done, and the share of the whole that is finished.
Progress: TypeAlias = Callable[[str, float], None]

LARGEST_FILE = 2 << 30


def compile(
    source: Any,
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    values: Mapping[str, Any] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
    example: tuple[Any, ...] | None = None,
    stream: Mapping[str, int] | None = None,
    block: int | None = None,
    max_frames: int | None = None,
    state: Mapping[str, str] | None = None,
    framing: Framing | None = None,
    sample_rate: float | None = None,
    size: float | Sequence[float] = 1.0,
    match_levels: bool = False,
    target: str | Sequence[str] = "native",
    sparse: bool | None = None,
    threads: int = 1,
    weights: str = "f32",
    optimize: str = "speed",
    math: str = "exact",
    tune: bool = False,
    max_ram: int | None = None,
    code_size: bool | None = None,
    profile: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Compiles a model's file, an `onnx.ModelProto`, a PyTorch module or a function.

    A sound file is an impulse response, and a list is a chain of models of sound.
    docs/python.md explains the arguments.
    """
    options = checked_options(
        shapes=shapes,
        values=values,
        inputs=inputs,
        outputs=outputs,
        signature=signature,
        example=example,
        stream=stream,
        block=block,
        max_frames=max_frames,
        state=state,
        framing=framing,
        sample_rate=sample_rate,
        size=size,
        match_levels=match_levels,
        target=target,
        sparse=sparse,
        threads=threads,
        weights=weights,
        optimize=optimize,
        math=math,
        tune=tune,
        max_ram=max_ram,
        code_size=code_size,
        profile=profile,
    )
    return make_model(source, options, progress)


def make_model(source: Any, options: Options, progress: Progress | None = None) -> Model:
    report = progress or ignore_progress
    bundle = make_bundle(source, options, report)
    return Model(bundle, lambda done, total: report("compiling C", 0.4 + 0.6 * done / total))


def make_bundle(source: Any, options: Options, progress: Progress | None = None) -> Bundle:
    """Compiles a source to C. Only measuring the code's size needs a C compiler."""
    report = progress or ignore_progress
    with naming_the_file(source):
        bundle = _cached_bundle(source, options, report)
        check_ram(bundle.manifest.report, options.max_ram)
        return with_code_size(bundle, options)


def _cached_bundle(source: Any, options: Options, report: Progress) -> Bundle:
    key = _file_key(source, options)
    if key and (cached := _find_bundle(key)):
        return cached
    report("importing", 0)
    jobs = import_jobs(source, options)
    if options.tuned_for:
        report("tuning", 0.05)
        jobs = [_tuned(job) if runs_here(job.options.target) else job for job in jobs]
    report("generating C", 0.1)
    bundle = _bundle_jobs(jobs)
    if key and all(_is_cacheable_by_file(network) for network, _ in jobs):
        _store_bundle(key, bundle)
    return bundle


def _store_bundle(key: str, bundle: Bundle) -> None:
    """The weights come first and their length last, so that they are used where they are read."""
    rest = pickle.dumps((bundle.manifest, bundle.sources))
    store_bytes("bundles", key, bundle.weights, rest, len(bundle.weights).to_bytes(8, "little"))


def _find_bundle(key: str) -> Bundle | None:
    if (content := find_in_place("bundles", key, aligned_room)) is None:
        return None
    size = int.from_bytes(content[-8:], "little")
    manifest, sources = pickle.loads(content[size:-8])
    return Bundle(manifest, sources, content[:size])


def _is_cacheable_by_file(network: Network) -> bool:
    """A file says nothing of how its custom operators are defined."""
    is_custom = any(isinstance(x.primitive, PackedCall) for x in network.graph.all_nodes())
    return network.is_self_contained and not is_custom


def bundle_network(network: Network, options: Options) -> Bundle:
    """Compiles an imported network to a bundle with a single variant."""
    return _bundle_jobs([Job.of(network, options)])


def scheduled(source: Any, options: Options) -> tuple["Entry", "Schedule"]:
    """What the code of the first variant is written from."""
    from wavekiln.compiler.stages import schedule_network

    with naming_the_file(source):
        return schedule_network(*import_jobs(source, options.each()[0])[0])


def _bundle_jobs(jobs: Sequence[Job]) -> Bundle:
    parameters, numbers = pooled_parameters(jobs)

    def generated() -> bytes:
        from wavekiln.compiler.stages import generate

        return pickle.dumps(generate(jobs, numbers))

    key = _architecture_key(jobs, parameters, numbers)
    architecture: Architecture = pickle.loads(cached_bytes("architectures", key, generated))
    weights = architecture.recipe.follow([*parameters, *large_constants(jobs)])
    return Bundle(architecture.manifest, architecture.sources, weights)


def _tuned(job: Job) -> Job:
    def measured() -> bytes:
        from wavekiln.compiler.tuning import measure_tuning

        return pickle.dumps(measure_tuning(job, lambda trial: _bundle_jobs([trial])))

    # Kernels are timed on one thread and without a profile, whatever is asked for.
    plain = Job(job.network, replace(job.options, threads=1, is_profiled=False))
    key = digest(_architecture_key([plain], *pooled_parameters([job])), str(job.options.tuned_for))
    tuning = pickle.loads(cached_bytes("tunings", key, measured))
    return Job(job.network, replace(job.options, tuning=tuning))


def _architecture_key(
    jobs: Sequence[Job], parameters: Sequence[Parameter], numbers: Mapping[Parameter, int]
) -> str:
    # Zero blocks are found in weights that may be folded from several, so all of them count.
    is_sparse = any(options.sparse for _, options in jobs)
    values = [digest(x.array.tobytes()) for x in parameters] if is_sparse else []
    return digest(_compiler_identity(), *(_job_key(job, numbers) for job in jobs), *values)


def _job_key(job: Job, numbers: Mapping[Parameter, int]) -> str:
    network, options = job
    ports = (network.input_names, network.output_names, network.sample_rate, network.time_axis)
    request = options.request
    choices = (
        network.open_ranks,
        request.stream,
        request.state,
        options.block,
        options.max_frames,
        options.framing,
        options.size,
        options.target.name,
        options.target.machine,
        options.is_profiled,
        options.settings,
    )
    places = [numbers[parameter] for parameter in parameter_origins(network.graph)]
    return digest(format_graph(network.graph), repr((ports, choices, places)))


def _file_key(source: Any, options: Options) -> str | None:
    """None unless the source is a file or a chain of files."""
    if not all(map(is_path, stages := stages_of(source))):
        return None
    digests = []
    for stage in stages:
        with naming_the_file(stage if is_chain(source) else None):
            digests.append(_file_digest(Path(stage)))
    return digest(_compiler_identity(), options.key(), repr((is_chain(source), digests)))


def _file_digest(path: Path) -> str:
    try:
        if path.exists() and not (path.is_file() and path.stat().st_size <= LARGEST_FILE):
            raise ModelError(f"a model must be a file of at most {LARGEST_FILE >> 30} GiB")
        return digest(path.suffix.lower(), path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read it: {getattr(error, 'strerror', error)}") from None


@cache
def _compiler_identity() -> str:
    """Changes with any file of the package, so that an edited checkout never meets stale code."""
    return digest("\n".join(sorted(_file_stamps(Path(__file__).parents[1]))))


def _file_stamps(folder: str | Path) -> Iterator[str]:
    for entry in os.scandir(folder):
        if not entry.is_dir():
            yield f"{entry.name} {entry.stat().st_size} {entry.stat().st_mtime_ns}"
        elif entry.name != "__pycache__":
            yield from _file_stamps(entry.path)


def ignore_progress(stage: str, share: float) -> None:
    pass
