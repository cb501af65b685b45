"""`wavekiln vocode`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import flag_syntax, units
from wavekiln.cli.arguments import AsJson, amount_option, path_argument
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.text import say, say_json, warn
from wavekiln.errors import InputError

if TYPE_CHECKING:
    from wavekiln.ir import Array
    from wavekiln.wavenet import Checkpoint, LogMel

MEL = "SIZE,LOW,HIGH"
FEATURE_SUFFIXES = (".npy", ".npz")


def _count(meaning: str, form: str = "N") -> Any:
    return typer.Option(metavar=form, min=1, help=meaning, show_default=False)


def vocode(
    checkpoint: Annotated[
        Path, path_argument("CHECKPOINT", "A WaveNet's state dict: safetensors or PyTorch.")
    ],
    source: Annotated[
        Path, path_argument("IN", "A sound file, or an .npy or .npz of [bands, frames].")
    ],
    destination: Annotated[Path, path_argument("OUT", "The sound file to write.")],
    max_dilation: Annotated[int | None, _count("If the checkpoint does not say.")] = None,
    stride: Annotated[int | None, _count("Samples per frame, likewise.")] = None,
    blocks: Annotated[int | None, _count("With --layers, in place of --max-dilation.")] = None,
    layers: Annotated[int | None, _count("Layers per block.")] = None,
    sample_rate: Annotated[int | None, _count("The checkpoint's, or else 16000.", "HZ")] = None,
    mel: Annotated[
        str | None,
        typer.Option(
            "--mel", metavar=MEL, help="A window in samples and a range in Hz, for sound."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Of the random choices.")] = 0,
    temperature: Annotated[
        float, amount_option("--temperature", "T", "Below 1 is less noisy, and 0 is greedy.")
    ] = 1.0,
    precision: Annotated[str, typer.Option(metavar="f32|f16", help="Of the weights.")] = "f32",
    strategy: Annotated[
        str, typer.Option(metavar="NAME", help="auto, single, dual, persistent or manyblock.")
    ] = "auto",
    as_json: AsJson = False,
) -> None:
    """Turn a mel spectrogram into sound with a WaveNet, or resynthesise a sound file."""
    from wavekiln.wavenet import Vocoder, load_checkpoint

    bands = flag_syntax.parse_one("--mel", MEL, mel, _mel_flag) if mel else {}
    loaded = load_checkpoint(
        checkpoint, max_dilation=max_dilation, stride=stride, blocks=blocks, layers=layers
    )
    is_sound = source.suffix.lower() not in FEATURE_SUFFIXES
    given = source if is_sound else _read_features(source, loaded)
    analysis = _analysis(loaded, bands, sample_rate) if is_sound else None
    with (
        progress_bar() as progress,
        Vocoder(
            loaded, mel=analysis, precision=precision, strategy=strategy, progress=progress
        ) as vocoder,
    ):
        rate = vocoder.sample_rate = sample_rate or vocoder.sample_rate
        start = time.perf_counter()
        samples = vocoder.render(
            given,
            destination,
            lambda done, total: progress("generating", done / total),
            seed=seed,
            temperature=temperature,
        )
        seconds = time.perf_counter() - start
    if as_json:
        say_json({"samples": samples, "sample_rate": rate, "seconds": seconds})
        return
    speed = f"{samples / seconds / 1000:.1f} kHz, {units.times_real_time(samples / rate / seconds)}"
    say(f"Wrote {destination}: {units.duration(samples / rate)} of sound at {speed}")


def _mel_flag(text: str) -> dict[str, Any]:
    size, low, high = text.split(",")
    return {"size": int(size), "low": float(low), "high": float(high)}


def _analysis(checkpoint: "Checkpoint", bands: dict[str, Any], rate: int | None) -> "LogMel":
    from wavekiln.wavenet import LogMel

    changes = bands | ({"sample_rate": rate} if rate else {})
    if checkpoint.mel:
        return replace(checkpoint.mel, **changes)
    if not bands and not checkpoint.upsample:
        raise InputError(
            "a translation model takes its encoder's features, as an .npy; "
            "if it was trained on log-mel features, give --mel"
        )
    if not bands and checkpoint.upsample:
        changes["size"] = checkpoint.upsample.weight.shape[2]
    mel = LogMel(hop=checkpoint.stride, bands=checkpoint.features, **changes)
    if not bands:
        warn(
            "the checkpoint does not say how its features were made; "
            f"assuming --mel {mel.size},0,{mel.sample_rate / 2:g} --sample-rate {mel.sample_rate}"
        )
    return mel


def _read_features(path: Path, checkpoint: "Checkpoint") -> "Array":
    from wavekiln.cli.array_files import read_arrays
    from wavekiln.cli.opening import blaming_inputs
    from wavekiln.wavenet.conditioning import checked_features

    found = read_arrays(path)
    arrays = list(found.values()) if isinstance(found, dict) else [found]
    if len(arrays) != 1:
        raise InputError(f"{path} must hold one array, not {len(arrays)}")
    with blaming_inputs(path):
        return checked_features(arrays[0], 1, checkpoint.features)
