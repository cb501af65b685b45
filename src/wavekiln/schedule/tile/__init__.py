"""Cuts work into register tiles, cache blocks, strips and the tasks of threads."""
