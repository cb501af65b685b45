"""The examples, run as scripts on tiny stand-ins with the published models' inputs and outputs."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import soundfile
from support.traced_runs import noise

import wavekiln as wk

EXAMPLES = Path(__file__).parents[1] / "examples"

# Speaks each phoneme's code, in hundredths.
VOICE = """
voice (int64[1, n] input, int64[1] input_lengths, float[3] scales) => (float[1, n] output) {
    hundredth = Constant<value = float {0.01}>()
    codes = Cast<to = 1>(input)
    output = Mul(codes, hundredth)
}"""
VOICE_CONFIGURATION = {
    "phoneme_id_map": {"_": [0], "^": [1], "$": [2], "a": [30], "b": [40]},
    "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
    "audio": {"sample_rate": 22050},
}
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
    (tmp_path / "model.onnx.json").write_text(json.dumps(VOICE_CONFIGURATION))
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


# Lets only the bins below 1 kHz through.
DENOISER = """
denoiser (float[1, 257, 1, 2] mix, float[1] conv_cache, float[1] tra_cache, float[1] inter_cache)
    => (float[1, 257, 1, 2] enh, float[1] conv_cache_out, float[1] tra_cache_out,
        float[1] inter_cache_out) {
    cut = Constant<value = int64[8] {0, 0, 0, 0, 0, -225, 0, 0}>()
    refill = Neg(cut)
    low = Pad(mix, cut)
    enh = Pad(low, refill)
    conv_cache_out = Neg(conv_cache)
    tra_cache_out = Neg(tra_cache)
    inter_cache_out = Neg(inter_cache)
}"""


def test_denoise_reports_the_gain_of_a_low_pass(tmp_path):
    tone = 0.1 * np.sin(2 * np.pi * 400 / 16000 * np.arange(16000))
    soundfile.write(tmp_path / "tone.wav", tone, 16000)
    soundfile.write(tmp_path / "hiss.wav", 0.1 * noise(16000), 16000)
    done = run_example("denoise.py", DENOISER, tmp_path, "tone.wav", "hiss.wav", "--output=o.wav")
    # An eighth of the white noise is left, which is 9 dB less.
    assert abs(float(re.search(r"a gain of (\S+) dB", done.stdout)[1]) - 9) < 0.6
    assert soundfile.info(tmp_path / "o.wav").frames == 16000


# Its decoder adds each latent frame to the next.
SPLIT_VOICE = """
voice (int64[1, n] input, int64[1] input_lengths, float[3] scales) => (float[1, 1, n] output) {
    hundredth = Constant<value = float[1, 1, 1] {0.01}>()
    pair = Constant<value = float[1, 1, 2] {1, 1}>()
    codes = Cast<to = 1>(input)
    "/Mul_7_output_0" = Mul(codes, hundredth)
    sums = Conv<pads = [0, 1]>("/Mul_7_output_0", pair)
    "/dec/Tanh_output_0" = Tanh(sums)
    output = Identity("/dec/Tanh_output_0")
}"""


def test_speak_early_joins_the_pieces_of_its_decoder(tmp_path):
    (tmp_path / "model.onnx.json").write_text(json.dumps(VOICE_CONFIGURATION))
    done = run_example("speak_early.py", SPLIT_VOICE, tmp_path, "o.wav", "--phonemes", "abababab")
    codes = [1, 0, *[30, 0, 40, 0] * 4, 2]
    want = np.tanh(0.01 * np.convolve(codes, [1, 1])[1:])
    np.testing.assert_allclose(soundfile.read(tmp_path / "o.wav")[0], want, atol=1e-4)
    assert done.stdout.startswith("first sound after")


# Scores red, green and blue by their means.
CLASSIFIER = """
classifier (float[n, 3, 4, 4] image) => (float[n, 3] scores) {
    scores = ReduceMean<axes = [2, 3], keepdims = 0>(image)
}"""


def test_classify_camera_names_the_colour_in_the_middle(tmp_path):
    image = np.zeros((12, 40, 3), np.uint8)
    image[:, :14, 2] = image[:, 26:, 2] = image[:, 14:26, 0] = 200
    y, u, v = np.split(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420).ravel(), [480, 600])
    frame = np.concatenate([y, np.stack([v, u], 1).ravel()]).reshape(18, 40)
    frame.tofile(tmp_path / "frame.nv21")
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    flags = ["--side=4", "--labels=labels.txt", "-o", "out"]
    done = run_example("classify_camera.py", CLASSIFIER, tmp_path, "frame.nv21", "40x12", *flags)
    odds = np.exp((np.array([200 / 255, 0, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    label, probability = wk.load(tmp_path / "out")(frame)
    assert label == 0 and abs(probability - odds[0] / odds.sum()) < 0.005
    assert done.stdout == f"red ({probability:.1%})\n"


@pytest.mark.slow
def test_prune_and_compile_makes_smaller_models_that_still_denoise(tmp_path):
    soundfile.write(tmp_path / "tone.wav", 0.1 * np.sin(0.2 * np.arange(48000)), 16000)
    command = [sys.executable, EXAMPLES / "prune_and_compile.py", "tone.wav", "--steps=20"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    noisy, dense, _, gradual = map(float, re.findall(r"(\S+) dB", done.stdout))
    assert max(dense, gradual) < noisy - 3
    whole, *pruned = map(int, re.findall(r"(\d+) KiB", done.stdout))
    assert max(pruned) < whole / 2


# Its cache gains the peak of the sound with each token, and their sum picks the next.
LISTENER = """
encoder (float[b, n] input_values) => (float[b, n] last_hidden_state) {
    last_hidden_state = Abs(input_values)
}"""
SPEAKER = """
decoder (int64[b, m] input_ids, float[b, n] encoder_hidden_states, bool[1] use_cache_branch,
         float[b, t] "past_key_values.0.decoder.key", float[b, k] "past_key_values.0.encoder.key")
    => (float[5] logits, float[b, u] "present.0.decoder.key", float[b, k] "present.0.encoder.key") {
    "present.0.encoder.key" = Identity(encoder_hidden_states)
    peak = ReduceMax("past_key_values.0.encoder.key")
    "present.0.decoder.key" = Concat<axis = 1>("past_key_values.0.decoder.key", peak)
    total = ReduceSum<keepdims = 0>("present.0.decoder.key")
    targets = Constant<value = float[5] {9, 9, 1.5, 0.5, 1}>()
    gaps = Sub(targets, total)
    distances = Abs(gaps)
    logits = Neg(distances)
}"""


@pytest.mark.slow
def test_transcribe_decodes_from_empty_caches(tmp_path):
    (tmp_path / "onnx").mkdir()
    for name, graph in (("encoder_model", LISTENER), ("decoder_model_merged", SPEAKER)):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>{graph}')
        onnx.save(model, tmp_path / f"onnx/{name}.onnx")
    vocabulary = {"model": {"vocab": {"\u2581go": 3, "<0x21>": 4}}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(vocabulary))
    soundfile.write(tmp_path / "in.wav", np.full(100, 0.5), 16000)
    command = [sys.executable, EXAMPLES / "transcribe.py", ".", "in.wav"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("go!\n3 tokens"), done.stderr


@pytest.mark.slow
def test_the_offline_design_of_gtcrn_streams_as_one_model():
    import torch

    torch.manual_seed(0)
    net, sound = (
        runpy.run_path(EXAMPLES / "denoise_offline.py")["Gtcrn"]().eval(),
        torch.randn(5000),
    )
    stream = wk.compile(net, example=(sound,), stream={"sound": 0}).stream()
    got = np.concatenate([stream.process(piece) for piece in np.array_split(sound.numpy(), 23)])
    assert stream.latency == 511
    np.testing.assert_allclose(got[511:], net(sound).detach()[:-511], atol=1e-4)
