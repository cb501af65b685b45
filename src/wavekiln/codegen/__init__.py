"""Turns a graph into C: loops written once over a thin vector layer."""
