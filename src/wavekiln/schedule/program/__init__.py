"""A program's immutable form: kernels over buffers, with its verifier and its printer."""
