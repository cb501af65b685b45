"""Every composite operator, defined once as a function that adds primitives to a graph.

Import from the module of the family: `from wavekiln.operators.shapes import pad_axis`.
"""

from wavekiln.operators.methods import add_methods

add_methods()
