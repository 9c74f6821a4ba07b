"""A compiled copy of the update of `variational/spike_slab.py`, which defines the symbols.

A row of `runs` is a first weight, a first group, and how many of each follow in step. Each call
has whole groups, so no sum depends on the number of threads.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import exp, log
from vinn_cli.backends.cpu.jit.ir import (
    DOUBLE,
    FLOAT,
    Floats,
    Integers,
    Value,
    Variable,
    at_most,
    clamp,
    constant,
    loop,
    select,
)
from vinn_cli.backends.cpu.kernels.noise import fill_normal
from vinn_cli.backends.cpu.kernels.update import (
    NOISE_ROOM,
    STRETCH,
    Item,
    Numbers,
    Place,
    Rule,
    direction,
    in_range,
    unpack,
    vectors_from,
)


class Arrays(NamedTuple, Generic[Item]):
    # For each weight.
    weights: Item
    gradient: Item
    kept: Item
    noise: Item  # of the last draw
    mean: Item
    mean_momentum: Item
    mean_square: Item
    # For each group.
    size: Item
    log_sigma: Item
    sigma_momentum: Item
    sigma_square: Item
    uniform: Item  # decides the next gate
    gate: Item
    norm: Item  # |m|^2
    scale: Item  # a draw is scale * m + spread * noise
    spread: Item
    along_mean: Item  # the sums of the gradient times m, times the noise, and times itself
    along_noise: Item
    along_itself: Item
    pull: Item  # the gradient for m is scale * the weights' gradient + pull * m
    by_log_sigma: Item
    squares: Item  # its share of the whole gradient's squared norm
    prior: Item  # logit f, and l^2


class _Group(NamedTuple):
    variance: Value
    widening: Value  # l^2 sigma^2
    c: Value
    narrowing: Value
    log_odds: Value  # of the spike, less the prior's
    slab: Value  # its probability
    both: Value  # the spike's probability times the slab's


def _group(arrays: Arrays, at: Place) -> _Group:
    variance = exp(2.0 * at.load(arrays.log_sigma))
    widening = arrays.prior[1] * variance
    c = 1.0 + widening
    narrowing = log(c / widening)
    log_odds = 0.5 * (at.load(arrays.size) * narrowing - at.load(arrays.norm) / (variance * c))
    log_alpha = log_odds + arrays.prior[0]
    odds = exp(-abs(log_alpha))  # of the less likely side, which keeps both tails exact
    likelier = 1.0 / (1.0 + odds)
    slab = select(log_alpha > 0.0, odds * likelier, likelier)
    return _Group(variance, widening, c, narrowing, log_odds, slab, odds * likelier * likelier)


def _groups(first: Value, end: Value) -> Iterator[Place]:
    return (Place(offset, mask) for offset, mask in vectors_from(first, end - first))


def _weights(count: Value, runs: Integers) -> Iterator[tuple[Place, Place]]:
    """Yield each vector of weights, with their groups."""
    for run in loop(0, count):
        first, group, length = (runs[3 * run + column] for column in range(3))
        for offset, mask in vectors_from(first, length):
            yield Place(offset, mask), Place(offset - first + group, mask)


def _clear(at: Place, *arrays: Floats) -> None:
    for array in arrays:
        at.store(array, constant(0.0, compiler.target().lanes))


def _add(at: Place, array: Floats, value: Value) -> None:
    at.store(array, at.load(array) + value)


def _of_kept(rule: Rule, arrays: Arrays, at: Place, value: Value) -> Value:
    return select(at.load(arrays.kept) > 0.0, value, 0.0) if rule.pruned else value


def _weights_gradient(rule: Rule, arrays: Arrays, numbers: Numbers, at: Place) -> Value:
    return _of_kept(rule, arrays, at, clamp(at.load(arrays.gradient), numbers.max_weight_gradient))


@Kernel
def gradients(
    rule: Rule,
    first: Value,
    end: Value,
    count: Value,
    runs: Integers,
    addresses: Integers,
    values: Floats,
) -> None:
    """Compute the groups' gradients. `first` and `end` index groups, and `count` counts runs."""
    arrays, numbers = unpack(Arrays, addresses, values)
    sums = arrays.along_mean, arrays.along_noise, arrays.along_itself
    for at in _groups(first, end):
        _clear(at, *sums)
    for at, group in _weights(count, runs):
        g = _weights_gradient(rule, arrays, numbers, at)
        for total, factor in zip(
            sums, (at.load(arrays.mean), at.load(arrays.noise), g), strict=True
        ):
            _add(group, total, g * factor)
    for at in _groups(first, end):
        pull, by_log_sigma = _group_gradients(arrays, numbers.complexity_share, at)
        at.store(arrays.pull, pull)
        at.store(arrays.by_log_sigma, by_log_sigma)
        scale, (along_mean, _, along_itself) = at.load(arrays.scale), map(at.load, sums)
        of_means = scale * (scale * along_itself + 2.0 * pull * along_mean)
        of_means += pull * pull * at.load(arrays.norm)
        at.store(arrays.squares, abs(of_means) + by_log_sigma * by_log_sigma)


def _group_gradients(arrays: Arrays, share: Value, at: Place) -> tuple[Value, Value]:
    """Return the `pull` and the gradient for log sigma, of the loss plus `share` of the KL."""
    variance, widening, c, narrowing, log_odds, slab, both = _group(arrays, at)
    size, norm, precision = at.load(arrays.size), at.load(arrays.norm), arrays.prior[1]
    of_means = at.load(arrays.along_mean) / c
    of_noise = at.load(arrays.along_noise) * (variance / c).call("sqrt")
    slabs_kl = 0.5 * (size * (narrowing - 1.0 / c) + precision * norm / (c * c))
    # The sampled gate takes the gradient of its probability (a straight-through estimator).
    by_log_odds = both * (share * (log_odds - slabs_kl) - of_means - of_noise)
    pull = share * slab * precision / (c * c) - by_log_odds / (variance * c)
    through_odds = by_log_odds * (norm * (c + widening) / (variance * c) - size) / c
    through_kl = share * slab * (size + 2.0 * widening * precision * norm / c) / (c * c)
    through_draw = at.load(arrays.gate) * (of_noise - 2.0 * widening * of_means) / c
    return pull, through_odds - through_kl + through_draw


@Kernel
def step(
    rule: Rule,
    first: Value,
    end: Value,
    count: Value,
    runs: Integers,
    addresses: Integers,
    values: Floats,
    groups: Value,
) -> None:
    arrays, numbers = unpack(Arrays, addresses, values)
    shrink = constant(1.0)
    if rule.limits_norm:
        squares = Variable(constant(0.0, compiler.target().lanes, DOUBLE))
        for at in _groups(groups * 0, groups):
            squares.value += at.load(arrays.squares).converted(DOUBLE)
        shrink = at_most(
            numbers.max_norm / squares.value.total().call("sqrt").converted(FLOAT), 1.0
        )
    for at in _groups(first, end):
        g, before = shrink * at.load(arrays.by_log_sigma), at.load(arrays.log_sigma)
        change = direction(rule, numbers, at, arrays.sigma_momentum, arrays.sigma_square, g)
        after = in_range(rule, numbers, before, before - numbers.sigma_rate * change)
        at.store(arrays.log_sigma, after)
        _clear(at, arrays.norm)
    for at, group in _weights(count, runs):
        mean, g = at.load(arrays.mean), _weights_gradient(rule, arrays, numbers, at)
        g = shrink * (group.load(arrays.scale) * g + group.load(arrays.pull) * mean)
        change = direction(rule, numbers, at, arrays.mean_momentum, arrays.mean_square, g)
        mean -= numbers.rate * change
        at.store(arrays.mean, mean)
        _add(group, arrays.norm, mean * mean)


@Kernel
def new_noise(
    _: None, first: Value, end: Value, pairs: Value, key: Integers, room: Floats, noise: Floats
) -> None:
    """Generate pairs `first` to `end`. `noise` holds every pair's first half, then the second."""
    halves = room, room + NOISE_ROOM // 2
    for start in loop(first, end, STRETCH):
        count = at_most(end - start, STRETCH)
        fill_normal(key, start, count, *halves)
        for offset, mask in vectors_from(start * 0, count):
            for source, target in zip(halves, (noise, noise + pairs), strict=True):
                drawn = (source + offset).load(compiler.target().lanes)
                (target + (start + offset)).store(drawn, mask)


@Kernel
def draw(
    rule: Rule,
    first: Value,
    end: Value,
    count: Value,
    runs: Integers,
    addresses: Integers,
    values: Floats,
) -> None:
    arrays, _ = unpack(Arrays, addresses, values)
    for at in _groups(first, end):
        group = _group(arrays, at)
        gate = select(at.load(arrays.uniform) < group.slab, constant(1.0), 0.0)
        at.store(arrays.gate, gate)
        at.store(arrays.scale, gate / group.c)
        at.store(arrays.spread, gate * (group.variance / group.c).call("sqrt"))
    for at, own in _weights(count, runs):
        drawn = own.load(arrays.scale) * at.load(arrays.mean)
        drawn += own.load(arrays.spread) * at.load(arrays.noise)
        at.store(arrays.weights, _of_kept(rule, arrays, at, drawn))
