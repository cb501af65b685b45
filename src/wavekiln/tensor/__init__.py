"""Strided patterns: the one algebra of views."""

from wavekiln.tensor.pattern import Pattern

__all__ = ["Pattern"]
