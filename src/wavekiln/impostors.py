"""What people get in place of the file that they wanted, told by its first bytes."""

import codecs
import re

OPENING_BYTES = 256

SOUND = "a sound file; check the order of the arguments"
_IMPOSTORS = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch its content with `git lfs pull`",
    rb"<": "an HTML or XML web page; download the raw file instead",
    rb"PK\x03\x04": "a ZIP archive or a PyTorch checkpoint; unpack it, or export it as .pt2",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded, since it could run code",
    rb"\x1f\x8b": "a gzip archive; unpack it first",
    rb"Rar!\x1a": "a RAR archive; unpack it first",
    rb"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    rb"\x00\x05\x16\x07": "what macOS notes about another file; use the one without ._ in front",
}
# These are whole and valid files of kinds that Wavekiln does not read here.
_OTHER_FORMATS = {
    rb"(RIFF|RF64|BW64)....WAVE|FORM....AIF[FC]|riff\x2e\x91|fLaC|OggS|ID3|caff|\.snd": SOUND,
    rb"\xff[\xe2\xe3\xf1-\xf3\xf9-\xfb]|....ftyp|\x1a\x45\xdf\xa3": SOUND,
    rb"....TFL3": "a TFLite model, which can be compiled but not used here",
    rb"....ORTM": "in ONNX Runtime's own .ort format; give the .onnx file that it was made from",
    rb"\x89HDF": "a Keras or HDF5 file; export the model to ONNX first",
    rb"GGUF": "a GGUF model; export the original to ONNX instead",
    rb'....\0\0\0\0\{"': "a safetensors file, which holds weights but no graph",
}
_ZEROS = "filled with zeros, as an unfinished download or copy is"


def impostor(content: bytes) -> str | None:
    """What a file that could not be parsed is instead. Its first `OPENING_BYTES` will do."""
    for pattern, description in _OTHER_FORMATS.items():
        if re.match(pattern, content[:OPENING_BYTES], re.DOTALL):
            return description
    opening = content[:OPENING_BYTES].removeprefix(codecs.BOM_UTF8).lstrip()
    if not opening:
        return "empty" if len(content) < OPENING_BYTES else None
    if not any(opening):
        return _ZEROS
    return next((what for start, what in _IMPOSTORS.items() if re.match(start, opening)), None)
