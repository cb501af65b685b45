"""What is fuzzed. Each subject writes one damaged input into a folder, and reads it."""

import json
import shutil

import numpy as np
import onnx
from support import nam_models
from support.checks import imported
from support.fuzzing.mutations import damaged_bytes, json_bytes, mutated_json
from support.fuzzing.onnx_mutations import mutated_onnx
from support.fuzzing.tflite_mutations import mutated_tflite
from support.onnx_models import noise, parse

import wavekiln as wk
from wavekiln.compiler.driver import make_bundle
from wavekiln.compiler.options import checked_options

GENERATED_SHARE = 0.3
CHOICES = {
    "target": ("portable", "avx2", "neon", "wasm"),
    "weights": ("f32", "f32", "f16"),
    "optimize": ("speed", "speed", "size"),
    "threads": (1, 1, 2),
}


def _read_model(chance, path, **options):
    if chance.random() < GENERATED_SHARE:
        chosen = {name: chance.choice(choices) for name, choices in CHOICES.items()}
        make_bundle(path, checked_options(**chosen, **options))
        return "generated"
    imported(path, **options)
    return "imported"


def json_model(suffix, samples, chance, folder):
    path = folder / f"model{suffix}"
    path.write_bytes(json_bytes(chance, mutated_json(chance, chance.choice(samples), samples)))
    return _read_model(chance, path, size=chance.random())


def onnx_model(samples, chance, folder):
    model, path = mutated_onnx(chance, chance.choice(samples), samples), folder / "model.onnx"
    content = model.SerializeToString()
    path.write_bytes(damaged_bytes(chance, content) if chance.random() < 0.1 else content)
    first = model.graph.input[:1] if chance.random() < 0.15 else []
    return _read_model(chance, path, stream={x.name: chance.choice([0, -1]) for x in first})


def tflite_model(samples, chance, folder):
    path, content = folder / "model.tflite", chance.choice(samples)
    is_blind = chance.random() < 0.25
    path.write_bytes(
        damaged_bytes(chance, content) if is_blind else mutated_tflite(chance, content)
    )
    return _read_model(chance, path)


def saved_bundles(folder):
    """They are built once, since no change touches their C."""
    onnx.save(parse("(float[n, 4] x) => (y) { y = MatMul(x, w) }", w=noise(4, 3)), folder / "net")
    nam_models.write(nam_models.linear(4), folder / "amp")
    for name, shapes in [("net", [{"x": (1, 4)}, {"x": (None, 4)}]), ("amp", None)]:
        wk.compile(folder / name, shapes=shapes).save(folder / f"{name}-bundle")
        wk.load(folder / f"{name}-bundle")
    return sorted(folder.glob("*-bundle"))


def bundle(samples, chance, folder):
    sample = chance.choice(samples)
    shutil.copytree(sample, folder, dirs_exist_ok=True)
    if chance.random() < 0.2:
        weights = folder / "model.weights"
        weights.write_bytes(damaged_bytes(chance, weights.read_bytes()))
    else:
        manifests = {x: json.loads((x / "model.json").read_bytes()) for x in samples}
        document = mutated_json(chance, manifests[sample], list(manifests.values()))
        (folder / "model.json").write_bytes(json_bytes(chance, document))
    model = wk.load(folder)
    if sample.name.startswith("amp"):
        model.stream().process(np.zeros((100, 1), np.float32))
        model.run({"input": noise(100)})
    else:
        model.run({"x": noise(2, 4)})
    return "ran"
