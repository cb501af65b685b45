"""Plays a plug-in of any format in the host of workstation/."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.tools import missing_tool

from wavekiln.export import write_clap, write_lv2, write_vst3
from wavekiln.export.effect import Effect

WRITERS = {"clap": write_clap, "vst3": write_vst3, "lv2": write_lv2}
HEADERS = {"dpf-source": "/usr/share/dpf/distrho/src", "lv2-dev": "/usr/include/lv2"}


def build_host(compiler, program):
    for package, folder in HEADERS.items():
        if not Path(folder).is_dir():
            missing_tool(f"Debian's {package} is not installed")
    # A folder with LV2's headers alone, which a build for Windows can use too.
    (program.parent / "lv2").symlink_to(HEADERS["lv2-dev"])
    includes = [f"-I{program.parent}", "-idirafter", HEADERS["dpf-source"]]
    sources = Path(__file__).with_name("workstation").glob("*.c")
    flags = ["-fms-extensions", "-Wno-microsoft-anon-tag", "-Werror=incompatible-pointer-types"]
    subprocess.run([*compiler, *flags, *includes, *sources, "-o", program], check=True)
    return [program]


@dataclass
class PlugIn:
    form: str
    library: Path
    effect: Effect

    def event(self, frame, label, value):
        number = [x.label for x in self.effect.parameters].index(label)
        if self.form == "lv2":
            value = 1 - value if label == "Bypass" else value
            number += number >= len(self.effect.controls)
            number += self.effect.input_channels + self.effect.output_channels
        return f"{frame}:{number}:{value}"


def exported(form, model, folder, **options):
    path = folder / f"my pédal.{form}" if "system" not in options else folder / f"pedal.{form}"
    effect = WRITERS[form](model, path, "pedal", **options)
    libraries = (x for x in path.rglob("*") if x.suffix in (".so", ".dll", ".vst3"))
    return PlugIn(form, next(libraries, path), effect)


@dataclass
class Host:
    command: list
    folder: Path
    environment: dict | None = None

    def __call__(self, plugin, sound, events=(), rate=48000, outputs=None, modes="", status=0):
        """`sound` is [time, channels], and an event is a frame, a label and a value."""
        sound.T.astype(np.float32).tofile(self.folder / "in.f32")
        outputs = outputs or sound.shape[1]
        words = [plugin.form, plugin.library, rate, sound.shape[1], outputs, f"-{modes}"]
        command = [*self.command, *map(str, words), *(plugin.event(*x) for x in events)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, timeout=300
        )
        if done.returncode == 77:
            missing_tool("this system has no seccomp")
        assert done.returncode == status, done.stderr.decode()
        lines = [line.split("\t") for line in done.stdout.decode().splitlines()]
        if plugin.form == "vst3":
            lines = [[json.loads(f'"{x}"') for x in line] for line in lines]
        self.parameters = [line[1:] for line in lines if line[0] == "parameter"]
        self.facts = {line[0]: line[-1] for line in lines}
        return np.fromfile(self.folder / "out.f32", np.float32).reshape(outputs, -1).T
