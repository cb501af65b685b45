"""From a graph to a program: which loops run, in which order, over which memory."""
