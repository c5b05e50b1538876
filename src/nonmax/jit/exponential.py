"""exp for float64 lanes: good to the last bit or two, and the same on every platform."""

import math

from nonmax.jit import inline
from nonmax.jit.lanes import Lanes, maximum, power_of_two

_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the last bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has few digits
_SERIES = tuple(1 / math.factorial(n) for n in range(14))


@inline
def exp(x: Lanes) -> Lanes:
    """For x up to 0. It never underflows, but stays at exp(-708)."""
    x = maximum(x, -708)
    shifted = x * (1 / math.log(2)) + _ROUNDER
    halvings = shifted - _ROUNDER
    r = (x - halvings * _LN2_HIGH) - halvings * _LN2_LOW
    c, square = _SERIES, r * r
    fourth = square * square  # in three independent parts, which the CPU overlaps
    low = (c[2] + c[3] * r) + (c[4] + c[5] * r) * square
    middle = (c[6] + c[7] * r) + (c[8] + c[9] * r) * square
    high = (c[10] + c[11] * r) + (c[12] + c[13] * r) * square
    return (1 + (r + square * (low + fourth * (middle + fourth * high)))) * power_of_two(shifted)
