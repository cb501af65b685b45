"""Magnitude pruning in blocks that the compiler can skip."""
