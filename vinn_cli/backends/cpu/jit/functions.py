"""Elementary functions on vectors, accurate to about float32's rounding."""

import math
from collections.abc import Sequence

from vinn_cli.backends.cpu.jit.ir import FLOAT, WORD, Value, at_least, clamp, select

# A minimax fit: tanh x = x P(x^2) / Q(x^2), highest powers first.
_TANH_ABOVE = (1.34198278e-08, 2.06612667e-05, 3.49899632e-03, 0.133839805, 1.0)
_TANH_BELOW = (7.80473174e-07, 3.29103878e-04, 2.58902073e-02, 0.46717302, 1.0)
_MANTISSA_BITS, _BIAS = 23, 127


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _scaled_tanh(value: Value, scale: float) -> Value:
    """Return scale * tanh(scale * value). It saturates exactly, so a shut gate has no gradient."""
    x = clamp(value, 12.0 / scale)
    powers = [scale ** (2 * power) for power in (4, 3, 2, 1, 0)]
    above = [scale**2 * c * power for c, power in zip(_TANH_ABOVE, powers, strict=True)]
    below = [c * power for c, power in zip(_TANH_BELOW, powers, strict=True)]
    return clamp(x * polynomial(x * x, above) / polynomial(x * x, below), scale)


def tanh(value: Value) -> Value:
    return _scaled_tanh(value, 1.0)


def sigmoid(value: Value) -> Value:
    return _scaled_tanh(value, 0.5) + 0.5


def two_to_the(whole: Value) -> Value:
    """Return 2^whole, for a whole number up to 127. Below -126, and for a NaN, it is zero."""
    biased = select(whole > -_BIAS, whole, -_BIAS).converted(WORD) + _BIAS
    return (biased << _MANTISSA_BITS).bits_as(FLOAT)


def split_power(exponent: Value) -> tuple[Value, Value]:
    """Return 2^exponent, as a factor near 1 and a whole exponent."""
    whole = exponent.call("rint")
    series = [math.log(2) ** n / math.factorial(n) for n in range(7, -1, -1)]
    return polynomial(exponent - whole, series), whole


def rough_power_of_two(exponent: Value) -> Value:
    """Return 2^exponent to five digits, for an exponent within 126 of zero."""
    whole = exponent.call("rint")
    factor = polynomial(exponent - whole, (0.00957, 0.055918, 0.240247, 0.693122, 0.999999))
    return (factor.bits_as(WORD) + (whole.converted(WORD) << _MANTISSA_BITS)).bits_as(FLOAT)


def split_float(value: Value) -> tuple[Value, Value]:
    """Split a positive float into a factor within sqrt(2) of 1 and a whole exponent."""
    bits = value.bits_as(WORD)
    exponent = ((bits + (0x3F800000 - 0x3F3504F3)) >> _MANTISSA_BITS) - _BIAS
    return (bits - (exponent << _MANTISSA_BITS)).bits_as(FLOAT), exponent.converted(FLOAT)


def exp(value: Value) -> Value:
    """Return e^value, for values up to 88."""
    factor, whole = split_power(at_least(value, -100.0) * math.log2(math.e))
    return factor * two_to_the(whole)


def log(value: Value) -> Value:
    """Return the log of a positive normal float, from its exponent and an atanh series."""
    factor, exponent = split_float(value)
    s = (factor - 1.0) / (factor + 1.0)
    return exponent * math.log(2) + s * polynomial(s * s, [2 / 9, 2 / 7, 2 / 5, 2 / 3, 2])


def cosine_and_sine(angle: Value) -> tuple[Value, Value]:
    """Return both for an angle within pi, from Taylor series of a quarter of it, doubled twice."""
    x = angle * 0.25
    sine = x * polynomial(x * x, [1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1])
    cosine = polynomial(x * x, [1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1])
    for _ in range(2):
        cosine, sine = cosine * cosine - sine * sine, 2.0 * sine * cosine
    return cosine, sine


def gelu(value: Value) -> Value:
    """Return x times the normal CDF at x, by formula 7.1.26 of Abramowitz and Stegun."""
    t = 1.0 / (1.0 + abs(value) * (0.3275911 / math.sqrt(2)))
    series = polynomial(t, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592))
    tail = (
        0.5 * t * series * rough_power_of_two(at_least(value * value * (-0.5 / math.log(2)), -80.0))
    )
    return value * select(value > 0.0, 1.0 - tail, tail)
