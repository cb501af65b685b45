"""Finds a C compiler, builds with it, caches the results and runs them under emulators."""
