"""The loop IR that kernels are written in: its form, its passes, its verifier and its printer."""
