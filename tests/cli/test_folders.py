import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import nam_models
from support.onnx_models import noise

import wavekiln as wk
from wavekiln.cli.batch.ledger import Ledger, open_ledger

CLIPS = ("a.wav", "b.WAV", "deep/ギター 1.flac")


@pytest.fixture(autouse=True)
def folders(cli):
    Path("dry/deep").mkdir(parents=True)
    for place, name in enumerate(CLIPS):
        soundfile.write(f"dry/{name}", 0.05 * noise(300 + place), 48000)
    Path("dry/notes.txt").write_text("no sound")
    Path("dry/._a.wav").write_text("what macOS leaves")
    Path("amps/clean").mkdir(parents=True)
    for seed, name in enumerate(("clean/Twin 6.5.nam", "plexi.NAM"), 1):
        nam_models.write(nam_models.linear(taps=4, seed=seed), f"amps/{name}")
    Path("amps/pack.json").write_text('{"name": "no model"}')


def files_in(folder):
    paths = (x for x in Path(folder).rglob("*") if x.is_file() and ".wavekiln" not in x.parts)
    return sorted(str(x.relative_to(folder)) for x in paths)


def with_status(result, status):
    return [x["destination"] for x in result.json["files"] if x["status"] == status]


def assert_as_alone(cli, report):
    for file in report["files"]:
        alone = "alone" + Path(file["destination"]).suffix
        cli("run", file["model"], file["source"], alone)
        assert np.array_equal(soundfile.read(alone)[0], soundfile.read(file["destination"])[0])


@pytest.mark.parametrize(
    ("model", "source", "want"),
    [
        ("amp.nam", "dry", list(CLIPS)),
        ("amps", "in.wav", ["clean/Twin 6.5.wav", "plexi.wav"]),
        ("amps", "dry", [f"{amp}/{clip}" for amp in ("clean/Twin 6.5", "plexi") for clip in CLIPS]),
    ],
)
@pytest.mark.parametrize("jobs", [1, 3])
def test_each_output_is_that_of_a_run_alone(cli, model, source, want, jobs):
    result = cli("run", model, source, "out", "--jobs", jobs, "--json")
    assert files_in("out") == want and result.json["written"] == len(want) and not result.err
    assert_as_alone(cli, result.json)


def test_a_bundles_folder_is_one_model(cli):
    cli("compile", "amp.nam", "-o", "amps")
    assert "Wrote 3 files" in cli("run", "amps", "dry", "out").out
    assert files_in("out") == list(CLIPS)


def test_arrays(cli):
    Path("feeds").mkdir()
    shutil.copy("x.npy", "feeds")
    cli("run", "net.onnx", "feeds", "out")
    with np.load("out/x.npz") as results:
        np.testing.assert_allclose(results["file"], np.tanh(noise(5, 4) @ noise(4, 3)), atol=1e-5)


def test_names_that_would_clash_stay_apart(cli):
    soundfile.write("dry/a.flac", noise(10) / 9, 48000)
    cli("run", "amp.nam", "dry", "out", "--format", "FLAC")
    assert files_in("out") == ["a.flac", "a.wav.flac", "b.flac", CLIPS[2]]
    shutil.copy("amp.nam", "amps/plexi.nam")
    cli("run", "amps", "in.wav", "more")
    assert files_in("more")[1:] == ["plexi.NAM.wav", "plexi.nam.wav"]


def test_finished_files_are_skipped_wherever_the_folders_move(cli, monkeypatch):
    cli("run", "amp.nam", "dry", "out")
    Path("out").rename("moved")
    os.utime("dry/a.wav", (0, 0))
    monkeypatch.setenv("WAVEKILN_CACHE", "fresh")
    before = Path("moved/a.wav").stat()
    assert "3 up to date, 0 failed" in cli("run", "amp.nam", "dry", "moved").out
    assert Path("moved/a.wav").stat().st_ino == before.st_ino
    assert cli("run", "amp.nam", "dry", "moved", "--force", "--json").json["written"] == 3


def change_one_byte(path):
    """Its size and its time stay."""
    before, content = Path(path).stat(), Path(path).read_bytes()
    Path(path).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "flags", "redone"),
    [
        (lambda: change_one_byte("dry/a.wav"), (), 1),
        (lambda: change_one_byte("out/a.wav"), (), 1),
        (lambda: Path("out/a.wav").unlink(), (), 1),
        (lambda: shutil.copy("amps/plexi.NAM", "amp.nam"), (), 3),
        (lambda: None, ("--output-gain", -1), 3),
        (lambda: None, ("--block", 16), 3),
    ],
)
def test_what_is_stale_is_made_again(cli, change, flags, redone):
    cli("run", "amp.nam", "dry", "out")
    change()
    written = with_status(cli("run", "amp.nam", "dry", "out", *flags, "--json"), "written")
    assert written == [f"out/{name}" for name in CLIPS[:redone]]


def test_bad_files_are_named_once_and_the_rest_goes_on(cli):
    Path("dry/a.wav").write_text("<html>")
    Path("amps/broken.nam").write_text("{")
    result = cli("run", "amps", "dry", "out", "--json", status=1)
    assert [result.json[key] for key in ("written", "skipped", "failed")] == [4, 0, 5]
    assert len(files_in("out")) == 4 and len(result.err.splitlines()) == 2
    assert "dry/a.wav" in result.err and "amps/broken.nam" in result.err
    assert "4 up to date, 5 failed" in cli("run", "amps", "dry", "out", status=1).out
    assert "broken.nam" in cli("run", "amps/broken.nam", "dry", "new", status=1).err
    assert not Path("new").exists()


def test_a_locked_subfolder_is_left_out(cli, monkeypatch):
    def scandir(path, real=os.scandir):
        if path == Path("dry/deep"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    result = cli("run", "amp.nam", "dry", "out")
    assert "dry/deep is left out" in result.err and files_in("out") == list(CLIPS[:2])


def test_recordings_are_never_replaced_unasked(cli):
    before = Path("dry/a.wav").read_bytes()
    cli("run", "amp.nam", "dry", "wet")
    assert "--force" in cli("run", "amp.nam", "wet", "dry", status=1).err
    assert "is an input" in cli("run", "amp.nam", "dry", "dry", "--force", status=1).err
    assert Path("dry/a.wav").read_bytes() == before and not Path("dry/.wavekiln").exists()


def test_what_was_put_in_an_outputs_place_is_kept(cli):
    Path("dry/b.WAV").write_text("<html>")
    cli("run", "amp.nam", "dry", "out", status=1)
    shutil.copy("dry/a.wav", "dry/b.WAV")
    Path("out/a.wav").write_text("an edit")
    Path("out/b.WAV").write_text("a recording")
    result = cli("run", "amp.nam", "dry", "out", "--output-gain", -1, "--json")
    kept = {x.name: x for x in Path("out/.wavekiln/replaced").glob("*/*")}
    assert {name: x.read_text() for name, x in kept.items()} == {
        "a.wav": "an edit",
        "b.WAV": "a recording",
    }
    assert result.json["written"] == 3 and all(str(x) in result.err for x in kept.values())


def test_outputs_inside_the_sources_are_no_sources(cli):
    for _ in range(2):
        cli("run", "amp.nam", "dry", "dry/wet")
    assert files_in("dry/wet") == list(CLIPS)


def test_an_interrupted_run_goes_on_where_it_was(cli, monkeypatch):
    def note(ledger, *receipt, real=Ledger.note):
        real(ledger, *receipt)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "note", note)
        assert "interrupted" in cli("run", "amp.nam", "dry", "out", "-j", 1, status=1).err
    with Path("out/.wavekiln/receipts.jsonl").open("a") as receipts:
        receipts.write('["b.WAV", "torn')
    assert with_status(cli("run", "amp.nam", "dry", "out", "--json"), "skipped") == ["out/a.wav"]
    assert cli("run", "amp.nam", "dry", "out", "--json").json["skipped"] == 3
    assert files_in("out") == list(CLIPS)


def test_one_run_at_a_time(cli):
    with open_ledger(Path("out")):
        assert "another run" in cli("run", "amp.nam", "dry", "out", status=1).err


def test_each_capture_is_normalised_by_its_own_loudness(cli):
    nam_models.write(nam_models.linear(taps=4) | {"metadata": {"loudness": 2}}, "amps/hot.nam")
    result = cli("run", "amps", "in.wav", "out", "--normalize", "--json")
    assert [file["output_gain"] for file in result.json["files"]] == [0, -20, 0]
    assert result.err.count("states no loudness") == 2
    plain = wk.compile("amp.nam").stream().process(soundfile.read("in.wav")[0][:, 0])
    np.testing.assert_allclose(soundfile.read("out/hot.wav")[0][:, 0], plain / 10, atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("amp.nam amps out", 1, "no sound files"),
        ("dry in.wav out", 1, "dry holds no model"),
        ("amp.nam dry net.onnx", 1, "not a folder"),
        ("amps in.wav out.wav", 1, "not a folder"),
        ("amp.nam dry out --plot p.png", 2, "one file"),
        ("amp.nam dry out --jobs 0", 2, "--jobs"),
        ("amps dry out --block 0", 2, "block"),
        ("amps dry out --normalize --output-dbu 4", 2, "not both"),
        ("amp.nam in.wav out.wav --format flac", 2, "folder"),
        ("net.onnx x.npy y.npz --normalize", 2, "for sound"),
    ],
)
def test_wrong_requests(cli, arguments, status, cause):
    assert cause in cli("run", *arguments.split(), status=status).err
    assert not Path("out").exists()
