"""Bundles for a GPU. `Recorder` is a device that writes down what it is asked to do, as C."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from wavekiln.bundle.naming import check_name
from wavekiln.bundle.ownership import CMAKE_LISTS, write_with_manifest
from wavekiln.bundle.weights import HEADER, weights_file
from wavekiln.cuda import nvrtc
from wavekiln.cuda.arrays import DeviceArray
from wavekiln.cuda.device import Device, Grid, HostArray
from wavekiln.toolchain.cache import digest

ALIGNMENT = 256


class _Word(int):
    """Stands for a value that only the C knows."""

    text = ""

    def __str__(self) -> str:
        return self.text


@dataclass
class _Buffer:
    word: _Word
    size: int
    content: HostArray | None = None


@dataclass
class _Function:
    name: str
    comment: str
    parameters: list[str] = field(default_factory=list)
    lines: list[Sequence[object]] = field(default_factory=list)  # each in pieces


class Recorder(Device):
    """Uploads go to the weights file, and all memory is allocated when the bundle is opened."""

    def __init__(self, device: Device) -> None:
        self.index, self.limits = device.index, device.limits
        self._buffers: list[_Buffer] = []
        self._functions: list[_Function] = []
        self._kernels: list[tuple[str, str, Grid]] = []
        self._indent = "    "

    def begin(self, name: str, comment: str) -> None:
        """What follows belongs to this function."""
        self._functions.append(_Function(name, comment))

    def expression(self, text: str) -> _Word:
        word = _Word()
        word.text = text
        return word

    def parameter(self, c_type: str, name: str, expression: str = "") -> _Word:
        self._functions[-1].parameters.append(f"{c_type} {name}")
        return self.expression(expression or name)

    def expose(self, name: str, array: DeviceArray) -> None:
        """The caller supplies this array."""
        self._buffers[array.address].word.text = self.parameter("CUdeviceptr", name).text
        self._functions[-1].comment += f"\n  {name:8} {array.dtype} {list(array.shape)}"

    def statement(self, *pieces: object) -> None:
        self._functions[-1].lines.append((self._indent, *pieces))

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        self.statement(f"if ({condition}) {{")
        self._indent *= 2
        yield
        self._indent = self._indent[:4]
        self.statement("}")

    def kernel(self, source: str, name: str) -> Any:
        return source, name

    def launch(self, kernel: Any, grid: Grid, words: Sequence[int], stream: int) -> None:
        listed = [piece for word in words for piece in (", ", word)][1:]
        number = len(self._kernels)
        self.statement(f"TRY(launch(self, {number}, stream, (uint64_t[]){{", *listed, "}));")
        self._kernels.append((kernel[0], kernel[1], grid))

    def allocate(self, size: int, stream: int) -> int:
        self._buffers.append(_Buffer(_Word(len(self._buffers)), size))
        return self._buffers[-1].word

    def clear(self, address: int, size: int, stream: int) -> None:
        self.statement("TRY(cuMemsetD8Async(", address, f", 0, {size}, stream));")

    def upload(self, address: int, array: HostArray, stream: int) -> None:
        self._buffers[address].content = array

    def free(self, address: int, stream: int) -> None:
        """A bundle keeps its memory."""

    def capacity(self, kernel: Any, grid: Grid) -> int:
        raise NotImplementedError("grids are planned on the real device")

    def download(self, array: HostArray, address: int, stream: int) -> None:
        raise NotImplementedError("a bundle's results stay on the GPU")

    def order(self, first: int, then: int) -> None:
        """A bundle's function has one stream."""

    def synchronize(self, stream: int) -> None:
        """Waiting is left to the bundle's caller."""

    def write(self, folder: str | os.PathLike[str], name: str) -> None:
        check_name(name)
        constants, constant_bytes, memory_bytes = self._lay_out()
        sources = list(dict.fromkeys(source for source, _, _ in self._kernels))
        bodies = ["\n".join("".join(map(str, x)) for x in own.lines) for own in self._functions]
        identity = bytes.fromhex(digest(*sources, *bodies))
        cubins = [nvrtc.cached_cubin(source, self.limits.architecture) for source in sources]
        functions = list(zip(self._functions, bodies, strict=True))
        fields = {
            "name": name,
            "NAME": name.upper(),
            "architecture": self.limits.architecture,
            "header_bytes": HEADER.size,
            "constant_bytes": constant_bytes,
            "memory_bytes": memory_bytes,
            "identity": ", ".join(map(str, identity)),
            "cubins": "\n".join(_cubin(number, code) for number, code in enumerate(cubins)),
            "modules": ", ".join(f"cubin_{number}" for number in range(len(cubins))),
            "launches": "\n".join(_launch(sources.index(x[0]), *x[1:]) for x in self._kernels),
            "declarations": "\n".join(_declaration(name, own) for own in self._functions),
            "definitions": "\n".join(_definition(name, *pair) for pair in functions),
        }
        texts = {
            f"{name}.h": _filled("bundle.h.in", fields),
            f"{name}.c": _filled("bundle.c.in", fields),
        } | {f"{name}_{n}.cu": nvrtc.whole_source(source) for n, source in enumerate(sources)}
        manifest = {
            "target": "cuda",
            "format": 1,
            "architecture": f"sm_{self.limits.architecture}",
            "sources": sorted(texts),
        }
        texts[CMAKE_LISTS] = _filled("bundle.cmake.in", fields)
        files = {file: text.encode() for file, text in texts.items()}
        files[f"{name}.weights"] = bytes(weights_file(identity, constant_bytes, constants))
        write_with_manifest(Path(folder), name, manifest, files)

    def _lay_out(self) -> tuple[list[tuple[int, HostArray]], int, int]:
        """The constants come first, as they do in the weights file."""
        constants, constant_bytes, end = [], 0, 0
        own = [buffer for buffer in self._buffers if not buffer.word.text]
        for buffer in sorted(own, key=lambda buffer: buffer.content is None):
            buffer.word.text = f"self->memory + {end}"
            start, end = end, end + buffer.size + -buffer.size % ALIGNMENT
            if buffer.content is not None:
                constants.append((start, buffer.content))
                constant_bytes = end
        return constants, constant_bytes, end


def _filled(template: str, fields: Mapping[str, object]) -> str:
    text = resources.files("wavekiln.cuda").joinpath("host", template).read_text("utf-8")
    return Template(text).substitute(fields)


def _cubin(number: int, code: bytes) -> str:
    words = np.frombuffer(code + bytes(8 - len(code) % 8), "<u8").tolist()
    text = textwrap.fill(", ".join(map(hex, words)), 100)
    return f"static const uint64_t cubin_{number}[] = {{\n{text}\n}};"


def _launch(module: int, name: str, grid: Grid) -> str:
    numbers = grid.blocks, grid.threads, grid.shared_bytes, grid.cluster, int(grid.is_cooperative)
    return f'    {{{module}, "{name}", {", ".join(map(str, numbers))}}},'


def _signature(name: str, function: _Function) -> str:
    parameters = ", ".join([f"{name}_t *self", *function.parameters, "CUstream stream"])
    return f"CUresult {name}_{function.name}({parameters})"


def _declaration(name: str, function: _Function) -> str:
    comment = function.comment.replace("\n", "\n * ")
    return f"/* {comment} */\n{_signature(name, function)};\n"


def _definition(name: str, function: _Function, body: str) -> str:
    head = _signature(name, function)
    return f"{head} {{\n    (void)stream;\n{body}\n    return CUDA_SUCCESS;\n}}\n"
