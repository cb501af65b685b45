"""Opens a GPU, once for each process."""

from functools import cache

from wavekiln.cuda.device import Device


def open_device(index: int) -> Device:
    return _connect(index)


@cache
def _connect(index: int) -> Device:
    from wavekiln.cuda.driver import DriverDevice  # It needs the optional CUDA packages.

    return DriverDevice(index)
