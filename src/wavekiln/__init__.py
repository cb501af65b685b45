"""Compiles trained neural networks to small, dependency-free SIMD C."""
