"""The examples, run as scripts on tiny stand-ins with the published models' inputs and outputs."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import soundfile

EXAMPLES = Path(__file__).parents[1] / "examples"

# Speaks each phoneme's code, in hundredths.
VOICE = """
voice (int64[1, n] input, int64[1] input_lengths, float[3] scales) => (float[1, n] output) {
    hundredth = Constant<value = float {0.01}>()
    codes = Cast<to = 1>(input)
    output = Mul(codes, hundredth)
}"""
# Takes the peak of a frame for the probability of speech.
DETECTOR = """
detector (float[1, n] input, float[1] state, int64 sr) => (float[1, 1] output, float[1] stateN) {
    output = ReduceMax<axes = [1]>(input)
    stateN = Neg(state)
}"""


def run_example(name, graph, folder, *arguments):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>{graph}')
    onnx.save(model, folder / "model.onnx")
    command = [sys.executable, EXAMPLES / name, "model.onnx", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_speak_writes_the_phonemes_between_their_marks(tmp_path):
    config = {
        "phoneme_id_map": {"_": [0], "^": [1], "$": [2], "a": [30], "b": [40]},
        "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
        "audio": {"sample_rate": 22050},
    }
    (tmp_path / "model.onnx.json").write_text(json.dumps(config))
    done = run_example("speak.py", VOICE, tmp_path, "speech.wav", "--phonemes", "ab")
    sound, rate = soundfile.read(tmp_path / "speech.wav")
    assert rate == 22050
    np.testing.assert_allclose(sound, [0.01, 0, 0.3, 0, 0.4, 0, 0.02], atol=1e-4)
    assert "importing" in done.stderr


def test_speech_segments_prints_the_loud_stretch(tmp_path):
    sound = np.zeros(50 * 512, np.float32)
    sound[10 * 512 : 20 * 512 - 64] = 0.9
    soundfile.write(tmp_path / "in.wav", sound, 16000, "FLOAT")
    done = run_example("speech_segments.py", DETECTOR, tmp_path, "in.wav")
    assert done.stdout.split() == ["0.32", "to", "0.64", "s"]
