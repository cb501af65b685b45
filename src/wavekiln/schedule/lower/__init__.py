"""From a graph to a program without needless copies."""
