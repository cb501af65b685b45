"""The table of a bundle's variants, and the memory of an instance that can run any of them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from wavekiln.codegen import syntax
from wavekiln.codegen.processors import build_condition, processor_checks
from wavekiln.codegen.sources import Sources, c_file
from wavekiln.codegen.tables import braced, struct_lines
from wavekiln.codegen.targets import Target
from wavekiln.schedule.memory.layout import ALIGNMENT
from wavekiln.schedule.memory.plan import aligned

# Room for the runtime's own fields, as `model_program.h` sets it aside.
_INSTANCE_BYTES, _PORT_BYTES, _SLOT_BYTES, _COUNTER_BYTES = 320, 128, 32, 8


@dataclass(frozen=True)
class VariantSources:
    sources: Sources
    target: Target
    size: float


@dataclass(frozen=True)
class VariantTable:
    """`variants` are by target, within a target by size, and within a size by shapes."""

    variants: Sequence[VariantSources]
    weight_bytes: int
    has_state: bool

    @staticmethod
    def alone(sources: Sources, target: Target) -> "VariantTable":
        """Enough to tell the memory of one variant."""
        return VariantTable([VariantSources(sources, target, 1.0)], 0, False)

    @cached_property
    def architecture(self) -> bytes:
        """Weights suit this code if they carry the same."""
        return hashlib.sha256(b"".join(x.sources.digest for x in self.variants)).digest()[:16]

    @property
    def arena_bytes(self) -> int:
        return self._most("arena_bytes")

    @property
    def instance_bytes(self) -> int:
        """An instance fits in so many bytes on any processor, and at any alignment."""
        return self._field_bytes + self._most("memory_bytes") + self.arena_bytes

    def files(self) -> dict[str, str]:
        files = {name: text for x in self.variants for name, text in x.sources.files.items()}
        if len(self.variants) == 1:  # This spares the C compiler a file.
            return files | {"model_program.c": c_file([files["model_program.c"], *self._table()])}
        return files | {"model_variants.c": c_file(['#include "model_program.h"', *self._table()])}

    @property
    def _field_bytes(self) -> int:
        fields = (
            _INSTANCE_BYTES
            + _PORT_BYTES * self._most("port_count")
            + _SLOT_BYTES * self._most("slot_count")
            + _COUNTER_BYTES * (self._most("size_count") + self._most("ring_count"))
        )
        return aligned(fields) + ALIGNMENT

    def _most(self, need: str) -> int:
        return max(int(getattr(x.sources.needs, need)) for x in self.variants)

    def _table(self) -> Iterator[str]:
        targets = list(dict.fromkeys(x.target for x in self.variants))
        if len(self.variants) > 1:
            programs = (x.sources.program for x in self.variants)
            yield "\n".join(f"WK_PRIVATE extern const wk_program {name};" for name in programs)
        # A lone target trusts its user, unless the system must first grant its matrix unit.
        if len(targets) > 1 or targets[0].matrix_unit:
            yield from target_detection(targets)
            rows = [line for target in targets for line in self._guarded_rows(target)]
        else:
            rows = [_row(x, f"&{x.sources.program}", "NULL") for x in self.variants]
        yield "\n".join(["static const wk_variant variants[] = {", *rows, "};"])
        per_target = len(self.variants) // len(targets)
        counts = ("ring_count", "size_count", "slot_count", "kernel_count")
        fields = {
            "variants": "variants",
            "variant_count": len(self.variants),
            "per_target": per_target,
            "per_size": per_target // len({x.size for x in self.variants}),
            "has_state": int(self.has_state),
            **{count: self._most(count) for count in counts},
            "field_bytes": self._field_bytes,
            "arena_offset": self._most("memory_bytes"),
            "arena_bytes": self.arena_bytes,
            "weights_bytes": self.weight_bytes,
            "architecture": braced(list(self.architecture)),
        }
        yield struct_lines("const wk_bundle model_wk_bundle", fields)

    def _guarded_rows(self, target: Target) -> Iterator[str]:
        own = [x for x in self.variants if x.target == target]
        check = support_check(target)
        yield f"#if {build_condition(target)}"
        yield from (_row(x, f"&{x.sources.program}", check) for x in own)
        yield "#else"
        yield from (_row(x, "NULL", "NULL") for x in own)
        yield "#endif"


def _row(variant: VariantSources, program: str, check: str) -> str:
    info = braced([syntax.string(variant.target.name), f"{variant.size!r}f"])
    return f"    {braced([info, program, check])},"


def support_check(target: Target) -> str:
    """The function of `target_detection` that asks the processor, or NULL."""
    return f"has_{target.name.replace('-', '_')}" if processor_checks(target) else "NULL"


def target_detection(targets: Sequence[Target]) -> Iterator[str]:
    if all(target.architecture for target in targets):
        conditions = dict.fromkeys(f"!({build_condition(target)})" for target in targets)
        names = ", ".join(target.name for target in targets)
        yield f'#if {" && ".join(conditions)}\n#error "this bundle is only for {names}"\n#endif'
    if checked := [target for target in targets if processor_checks(target)]:
        yield '#include "model_processor.h"'
    for target in checked:
        answer = " &&\n           ".join(processor_checks(target))
        check = syntax.function(f"static int {support_check(target)}(void)", [f"return {answer};"])
        yield f"#if {build_condition(target)}\n{check}\n#endif"
