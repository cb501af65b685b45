"""CLAP and VST3: what they tell a host, their state, their files, and hosts that others wrote."""

import os
import plistlib
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from export.effects import (
    DEFAULTS,
    KNOBS,
    RESTLESS,
    SETTINGS,
    TITLE,
    TURNED,
    amplified,
    pedal,
    played,
    stereo,
)
from export.hosting import WRITERS, Host, build_host, exported
from support.checks import assert_close
from support.emulation import require, zig
from support.tools import missing_tool

import wavekiln as wk
from wavekiln.export import Knob, targets_for, write_clap, write_vst3

both_formats = pytest.mark.parametrize("form", ["clap", "vst3"])


@both_formats
def test_what_a_host_is_told(workstation, plug_ins, form):
    workstation(plug_ins("pedal", form), stereo(1))
    assert TITLE.startswith(workstation.facts["title"]) and len(workstation.facts["title"]) >= 63
    assert (workstation.facts["latency"], workstation.facts["tail"]) == ("3", "6")
    # A name, the default as text, the range, whether it has steps or is the bypass, and its id.
    assert workstation.parameters == [
        ["Drive", "2.00 °🔥", "0", "10", "0", "0", "1848628362"],
        ["trim 1", "0.500", "0", "1", "0", "0", "884631429"],
        ["trim 2", "0.500", "0", "1", "0", "0", "765548228"],
        ["latency", "1", "-3", "3", "1", "0", "1123267341"],
        ["invert", "Off", "0", "1", "1", "0", "1226028207"],
        ["Input gain", "0.00 dB", "-40", "40", "0", "0", "966706860"],
        ["Output gain", "0.00 dB", "-40", "40", "0", "0", "998144271"],
        ["Bypass", "Off", "0", "1", "1", "1", "1862829684"],
    ]


@both_formats
def test_sizes_are_named(workstation, plug_ins, form):
    workstation(plug_ins("amplifier", form), stereo(1))
    assert workstation.parameters[-1][:5] == ["Size", "100%", "0", "1", "1"]


@both_formats
def test_state_brings_the_settings_back(workstation, plug_ins, form):
    plugin, sound = plug_ins("pedal", form), stereo(500)
    workstation(plugin, sound, [*TURNED, (400, "Output gain", 20)])
    assert_close(workstation(plugin, sound, modes="l"), 10 * played(sound, SETTINGS), 1e-6)
    assert workstation.facts["loaded"] == "1"
    workstation(plug_ins("amplifier", form), sound, [(400, "Size", 0)])
    restored = workstation(plug_ins("amplifier", form), sound, modes="l")
    assert_close(restored, amplified(sound, 0), 1e-5)


@both_formats
def test_a_stored_state_opens_and_a_damaged_one_changes_nothing(workstation, plug_ins, form):
    # Output gain, and a parameter that this plug-in lacks. Projects hold such bytes.
    state = b"WKS1" + struct.pack("<IIfIf", 2, 998144271, 20, 7, 1)
    sound = stereo(100)
    for content, gain in ((state, 10), (state[:-1], 1), (b"X" + state[1:], 1), (b"", 1)):
        (workstation.folder / "state").write_bytes(content)
        got = workstation(plug_ins("pedal", form), sound, modes="l")
        assert workstation.facts["loaded"] == str(int(gain > 1))
        assert_close(got, gain * played(sound, DEFAULTS), 1e-6)


def test_vst3_in_pedalboard(plug_ins):
    import pedalboard

    path = plug_ins("amplifier", "vst3").library.parents[2]
    plugin, sound = pedalboard.load_plugin(str(path)), stereo(3000)
    assert list(plugin.parameters) == ["input_gain_db", "output_gain_db", "bypass", "size"]
    assert_close(plugin(sound.T, 48000, buffer_size=100).T, amplified(sound, 1), 1e-5)
    plugin.output_gain_db, plugin.parameters["size"].raw_value = -20, 0
    again = pedalboard.load_plugin(str(path))
    again.raw_state = plugin.raw_state
    assert_close(again(sound[:, :1].T, 48000).T, 0.1 * amplified(sound[:, :1], 0), 1e-5)


def test_qtractor_loads_the_clap(plug_ins):
    found = list(Path("/usr/lib").glob("*/qtractor/qtractor_plugin_scan"))
    if not found:
        missing_tool("Debian's qtractor is not installed")
    request = f"CLAP:{plug_ins('amplifier', 'clap').library}\n"
    done = subprocess.run(found, input=request, capture_output=True, text=True, timeout=60)
    # Its name, and the counts of audio, MIDI and control ports in and out.
    assert done.stdout.startswith("CLAP|pedal|2:2|0:0|4:0|"), done


@pytest.mark.slow
def test_windows_builds_give_the_same_samples_under_wine(workstation, plug_ins, tmp_path):
    command = build_host(
        [*zig("cc"), "-target", "x86_64-windows-gnu", "-O2", "-s"], tmp_path / "host.exe"
    )
    # Wine makes no window, menu entry, browser or sound device.
    overrides = "mscoree,mshtml,winemenubuilder.exe,winealsa.drv,winepulse.drv,winex11.drv=d"
    quiet = {
        "WINEPREFIX": str(tmp_path / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": overrides,
    }
    wine = Host([require("wine"), *command], tmp_path, os.environ | quiet)
    try:
        for form in WRITERS:
            plugin = exported(form, pedal(), tmp_path, knobs=KNOBS, system="windows")
            for rate in (48000, 44100):
                arguments = (stereo(5000), RESTLESS["pedal"], rate)
                want = workstation(plug_ins("pedal", form), *arguments)
                np.testing.assert_array_equal(wine(plugin, *arguments), want)
                assert wine.parameters == workstation.parameters
    finally:
        subprocess.run([require("wineserver"), "--kill"], env=wine.environment)


@pytest.mark.slow
@both_formats
def test_macos_has_both_processors_in_one_file(form, tmp_path):
    zig("cc")
    WRITERS[form](pedal(target=targets_for("macos")), tmp_path / f"x.{form}", system="macos")
    facts = plistlib.loads((tmp_path / f"x.{form}/Contents/Info.plist").read_bytes())
    library = (tmp_path / f"x.{form}/Contents/MacOS" / facts["CFBundleExecutable"]).read_bytes()
    assert struct.unpack_from(">II", library) == (0xCAFEBABE, 2)
    assert tempfile.gettempdir().encode() + b"/" not in library
    entries = {"clap": [b"_clap_entry"], "vst3": [b"_GetPluginFactory", b"_bundleEntry"]}[form]
    for number, expected in enumerate((0x01000007, 0x0100000C)):
        processor, _, start, size, bits = struct.unpack_from(">5I", library, 8 + 20 * number)
        assert struct.unpack_from("<II", library, start) == (0xFEEDFACF, processor)
        assert processor == expected and start % 2**bits == 0
        assert all(x in library[start : start + size] for x in entries)


@both_formats
def test_only_a_plug_in_of_wavekiln_is_replaced(form, tmp_path):
    library = exported(form, pedal(), tmp_path, knobs=KNOBS, title=TITLE).library
    library.write_bytes(library.read_bytes() + b"older")
    exported(form, pedal(), tmp_path, knobs=KNOBS, title=TITLE)
    assert not library.read_bytes().endswith(b"older")
    library.write_bytes(b"\x7fELF by another maker")
    with pytest.raises(wk.InputError, match="Wavekiln did not write it"):
        exported(form, pedal(), tmp_path)
    assert library.read_bytes() == b"\x7fELF by another maker"


def test_refusals_write_nothing(tmp_path):
    with pytest.raises(wk.InputError, match=r"ends in \.vst3"):
        write_vst3(pedal(), tmp_path / "pedal")
    with pytest.raises(wk.InputError, match="unknown system 'beos'"):
        write_clap(pedal(), tmp_path / "x.clap", system="beos")
    with pytest.raises(wk.UnsupportedError, match="needs code for aarch64"):
        write_clap(pedal(target="avx2"), tmp_path / "x.clap", system="macos")
    with pytest.raises(wk.InputError, match="needs a range"):
        write_clap(pedal(), tmp_path / "x.clap", knobs={"trim": Knob(1, 1 + 1e-9, 1)})
    assert not list(tmp_path.iterdir())
