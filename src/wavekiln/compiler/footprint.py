"""Holds a bundle to the RAM that it may use, and measures its code."""

import warnings
from dataclasses import replace

from wavekiln.bundle import Bundle, Report
from wavekiln.compiler.options import Options
from wavekiln.errors import ToolchainError, UnsupportedError


def check_ram(report: Report, most: int | None) -> None:
    if most is None:
        return
    if report.needs_allocation:
        raise UnsupportedError(
            f"an instance needs {report.instance_bytes:,} bytes of RAM and more for its open "
            f"sizes, so the limit of {most:,} cannot be promised; give every dim a bound"
        )
    if report.instance_bytes > most:
        raise UnsupportedError(
            f"an instance needs {report.instance_bytes:,} bytes of RAM "
            f"(state {report.state_bytes:,}, arena {report.arena_bytes:,}), "
            f"but the limit is {most:,}"
        )


def with_code_size(bundle: Bundle, options: Options) -> Bundle:
    """A combined model is measured as it builds for its first target."""
    target = options.target
    if not (target.processor.has_little_memory if options.code_size is None else options.code_size):
        return bundle
    from wavekiln.bundle.header import common_sources
    from wavekiln.toolchain.footprint import measure_footprint

    level = "-Os" if options.optimize == "size" else "-O2"
    try:
        found = measure_footprint(bundle.sources, target.architecture, level)
    except ToolchainError as error:
        if options.code_size:
            raise
        # A custom operator may include headers that only the firmware's own compiler has.
        warnings.warn(f"the size of the code is not measured: {error}", stacklevel=2)
        return bundle
    if not found:
        if options.code_size:
            raise ToolchainError(f"measuring code for {target.name} needs a C compiler for it")
        return bundle
    report = bundle.manifest.report
    report = replace(report, code_bytes=found.code_bytes, code_compiler=found.compiler)
    manifest = replace(bundle.manifest, report=report)
    return Bundle(manifest, bundle.sources | common_sources(manifest), bundle.weights)
