"""`wavekiln live`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wavekiln.cli import units
from wavekiln.cli.arguments import AsJson, ModelOrBundle, amount_option
from wavekiln.cli.model_flags import ModelFlags, model_command
from wavekiln.cli.opening import open_model
from wavekiln.cli.sound_flags import SoundFlags, sound_command
from wavekiln.cli.surroundings import blaming_surroundings
from wavekiln.cli.text import say, say_json, warn

if TYPE_CHECKING:
    from wavekiln.audio.live import Live, Wiring


def _device(meaning: str) -> Any:
    return typer.Option(metavar="DEVICE", help=meaning)


@model_command
@sound_command
def live(
    model: ModelOrBundle,
    flags: ModelFlags,
    sound: SoundFlags,
    device: Annotated[
        str | None, _device("A number or a part of a name, from `wavekiln devices`.")
    ] = None,
    input_device: Annotated[str | None, _device("Another one for the input.")] = None,
    output_device: Annotated[str | None, _device("Another one for the output.")] = None,
    input_channel: Annotated[
        int, typer.Option(metavar="NUMBER", min=1, help="The input to listen to.")
    ] = 1,
    rate: Annotated[
        int | None,
        typer.Option(
            metavar="HZ", min=1000, max=768_000, help="The card's rate; by default the model's."
        ),
    ] = None,
    buffer: Annotated[
        int,
        typer.Option(metavar="FRAMES", min=16, max=1 << 16, help="Larger is later, but safer."),
    ] = 128,
    seconds: Annotated[
        float, amount_option("--seconds", "SECONDS", "When to stop; 0 plays until Ctrl-C.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Play a sound card's input through a model.

    While it plays, type NAME=VALUE and Enter to set a knob, input-gain or output-gain.
    """
    from wavekiln.audio.devices import choose_device, list_devices
    from wavekiln.audio.live import Live, Wiring
    from wavekiln.cli.live_panel import Panel

    sound.check()
    with blaming_surroundings():
        devices = list_devices()
        wiring = Wiring(
            choose_device(devices, "input", input_device or device),
            choose_device(devices, "output", output_device or device),
            input_channel,
            rate,
            buffer,
        )
    controlled = sound.controlled(open_model(model, flags), model, flags, warn)
    with blaming_surroundings():
        session = Live(controlled, wiring, seconds or None)
        # Ctrl-C is the usual end, and no failure.
        with session.playing(), suppress(KeyboardInterrupt):
            if not as_json:
                _announce(_facts(session, wiring))
            Panel(session, controlled, sound).attend()
    (say_json if as_json else _sum_up)(_facts(session, wiring))


def _facts(session: "Live", wiring: "Wiring") -> dict[str, Any]:
    player, tally = session.player, session.player.tally
    return {
        "input": wiring.input.name,
        "output": wiring.output.name,
        "rate": player.rate,
        "buffer": player.buffer,
        "card_latency_seconds": session.card_latency,
        "model_latency_seconds": player.latency / player.rate,
        "seconds": tally.frames / player.rate,
        "load": tally.busy_seconds * player.rate / max(tally.frames, 1),
        "worst_load": tally.worst_load,
        "dropouts": tally.dropouts,
        "clipped": tally.clipped,
    }


def _announce(facts: dict[str, Any]) -> None:
    card, model = (facts[f"{part}_latency_seconds"] * 1000 for part in ("card", "model"))
    say(
        f"Playing from {facts['input']} to {facts['output']} at {facts['rate']} Hz, "
        f"{facts['buffer']} frames at a time. Ctrl-C stops."
    )
    say(f"Latency: {card:.1f} ms in the card, {model:.1f} ms in the model and any resampling.")
    print(end="", flush=True)


def _sum_up(facts: dict[str, Any]) -> None:
    say(
        f"Played {facts['seconds']:,.1f} s at a load of {facts['load']:.0%} "
        f"(worst {facts['worst_load']:.0%}), with {units.count(facts['dropouts'], 'dropout')}."
    )
    if facts["dropouts"]:
        warn(f"against dropouts, try --buffer {2 * facts['buffer']} or a smaller model")
    if facts["clipped"]:
        warn(f"{units.count(facts['clipped'], 'sample')} clipped; lower --output-gain")
