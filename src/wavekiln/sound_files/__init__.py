"""Reads and writes sound files, with their metadata."""
