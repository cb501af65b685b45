"""Turns an offline graph into one that takes a signal piece by piece, with the same result."""

from wavekiln.passes.streaming.convert import convert_to_stream, with_length_checks

__all__ = ["convert_to_stream", "with_length_checks"]
