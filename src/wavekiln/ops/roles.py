"""What each argument of an operator is, and so how much of it decides the code."""

import enum


class Role(enum.IntEnum):
    """What an operator does with an argument. The numbers are those of native/operator.h."""

    ARRAY = 0  # its dtype and rank; or a Python number, of which only the kind counts
    ARRAYS = 1  # a sequence of those
    MATRICES = 2  # an array whose axes before the last two broadcast with those of its peers
    FILTERS = 3  # an array whose dims after the first two are constants
    SQUEEZED = 4  # an array whose dims of 1 are constants
    SIZES = 5  # nested integers, which are arguments of the code unless they are negative
    OPTION = 6  # a constant
    OUT = 7  # where an elementwise result goes; always last
