"""The errors that users see. Each message names its cause and needs no traceback."""


class Error(Exception):
    """Base of every error about a model, an input or a toolchain."""


class ModelError(Error):
    """A model or bundle is missing, broken or inconsistent."""


class UnsupportedError(Error):
    """A valid model uses something that Wavekiln cannot compile."""


class InputError(Error):
    """An argument, array or sound file does not fit."""


class ToolchainError(Error):
    """The C compiler, the cache or an emulator is missing or failed."""
