"""A compiled copy of an update's work on the weights.

It computes the cost's gradients, the guards, the optimiser's step, the sums that refit the prior,
and the next draw.

Box-Muller gives its numbers in pairs, for a weight in each half of the vector. So a row of
`stretches` has a stretch in each half: its first weight, its length and its prior.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.backends.cpu.jit.compiler import Kernel
from vinn_cli.backends.cpu.jit.functions import exp, log
from vinn_cli.backends.cpu.jit.ir import (
    DOUBLE,
    FLOAT,
    WORD,
    Doubles,
    Floats,
    Integers,
    Value,
    Variable,
    at_least,
    at_most,
    clamp,
    constant,
    loop,
    pointer_at,
    select,
)
from vinn_cli.backends.cpu.jit.matrices import LINE
from vinn_cli.backends.cpu.kernels.noise import fill_normal

STRETCH = 1024  # its noise stays in the first-level cache, and its sums are exact enough
NOISE_ROOM = 2 * (STRETCH + 2 * LINE)
STRETCH_COLUMNS = 6

Spread = Literal["none", "gates", "fixed", "log", "linear"]
# What Python fills in, or what the kernel then reads.
Item = TypeVar("Item")
_Table = TypeVar("_Table", bound=NamedTuple)


class Rule(NamedTuple):
    spread: Spread
    fisher: bool
    prior: str  # uniform, gauss, laplace or spike_slab
    optimizer: str  # sgd, adam or ivon
    limits_norm: bool
    pruned: bool

    @property
    def learns_sigma(self) -> bool:
        return self.spread in ("log", "linear")

    @property
    def is_gaussian(self) -> bool:
        return self.learns_sigma or self.spread == "fixed"


class Numbers(NamedTuple, Generic[Item]):
    """The scalars of one step. A limit that does not apply is infinite."""

    complexity_share: Item
    max_weight_gradient: Item
    max_norm: Item
    rate: Item
    sigma_rate: Item
    momentum: Item
    square_decay: Item
    epsilon: Item
    per_example: Item
    unbias: Item
    max_fisher_gradient: Item
    sigma_floor: Item  # what a step may add to a log sigma, or multiply a sigma by
    least_spread: Item
    most_spread: Item


class Arrays(NamedTuple, Generic[Item]):
    """The arrays of a step, which a kernel gets as a table of addresses."""

    weights: Item
    gradient: Item
    kept: Item
    mean: Item
    mean_momentum: Item
    mean_square: Item  # Adam's running mean of the squared gradient
    spread: Item
    spread_momentum: Item
    spread_square: Item
    keep_probability: Item
    dropout_mask: Item  # of the last draw
    priors: Item  # each one's centre and width


@dataclass(frozen=True)
class Place:
    """One vector of each array."""

    offset: Value
    mask: Value | None

    def load(self, array: Floats) -> Value:
        # The hardware prefetcher cannot follow so many short stretches.
        (array + (self.offset + STRETCH)).prefetch()
        return (array + self.offset).load(compiler.target().lanes, self.mask)

    def store(self, array: Floats, value: Value) -> None:
        (array + self.offset).store(value, self.mask)


@dataclass(frozen=True)
class _Place(Place):
    """One vector of weights, with their prior."""

    centre: Value
    width: Value

    def counted(self, rule: Rule, arrays: Arrays, value: Value) -> Value:
        """Return the value, or zero for a weight that is pruned or past the end."""
        if rule.pruned:
            return select(self.load(arrays.kept) > 0.0, value, 0.0)
        return value if self.mask is None else select(self.mask, value, 0.0)


def unpack(kind: type[_Table], addresses: Integers, values: Floats) -> tuple[_Table, Numbers]:
    arrays = kind._make(pointer_at(addresses[i], Floats) for i in range(len(kind._fields)))
    return arrays, Numbers(*(values[i] for i in range(len(Numbers._fields))))


def vectors_from(start: Value, count: Value) -> Iterator[tuple[Value, Value | None]]:
    """Yield offsets and masks. The body is emitted twice: for whole vectors, and for the rest."""
    lanes = compiler.target().lanes
    rest = count % lanes
    for offset in loop(start, start + count - rest, lanes):
        yield offset, None
    for offset in loop(start + count - rest, start + count, lanes):
        yield offset, constant(list(range(lanes)), lanes, WORD) < rest.converted(WORD)


def _places(arrays: Arrays, stretch: Integers) -> Iterator[_Place]:
    prior = arrays.priors + 2 * stretch[2]
    centre, width = prior[0], prior[1]
    for offset, mask in vectors_from(stretch[0], stretch[1]):
        yield _Place(offset, mask, centre, width)


def _sigma(rule: Rule, spread: Value) -> Value:
    return exp(spread) if rule.spread == "log" else spread


def _gradients(rule: Rule, arrays: Arrays, numbers: Numbers, at: _Place) -> list[Value]:
    g, mean = clamp(at.load(arrays.gradient), numbers.max_weight_gradient), at.load(arrays.mean)
    pull, offset = numbers.complexity_share / at.width, mean - at.centre
    if rule.spread == "gates":
        g, pull = g * at.load(arrays.dropout_mask), pull * at.load(arrays.keep_probability)
    gradients = [g]
    if rule.prior == "gauss":
        gradients = [g + pull * offset]
    if rule.prior == "laplace":
        gradients = [select(offset > 0.0, g + pull, select(offset < 0.0, g - pull, g))]
    if rule.learns_sigma:
        sigma = _sigma(rule, at.load(arrays.spread))
        if rule.fisher:
            limited = clamp(g, numbers.max_fisher_gradient)
            by_log = limited * limited * sigma * sigma
        else:
            by_log = g * (at.load(arrays.weights) - mean)
        if rule.prior == "gauss":
            by_log += pull * sigma * sigma
        by_log -= numbers.complexity_share
        gradients.append(by_log if rule.spread == "log" else by_log / sigma)
    return [at.counted(rule, arrays, gradient) for gradient in gradients]


def direction(
    rule: Rule, numbers: Numbers, at: Place, momentum: Floats, square: Floats, g: Value
) -> Value:
    if rule.optimizer == "sgd":
        velocity = numbers.momentum * at.load(momentum) + g
        at.store(momentum, velocity)
        return velocity
    first, second = at.load(momentum), at.load(square)
    first += (1.0 - numbers.momentum) * (g - first)
    second += (1.0 - numbers.square_decay) * (g * g - second)
    at.store(momentum, first)
    at.store(square, second)
    return first / (second.call("sqrt") + numbers.epsilon)


def in_range(rule: Rule, numbers: Numbers, before: Value, after: Value) -> Value:
    if rule.spread == "log":
        after = at_least(after, before + numbers.sigma_floor)
    else:
        after = abs(at_least(after, before * numbers.sigma_floor))
    return at_most(at_least(after, numbers.least_spread), numbers.most_spread)


def _zero() -> Variable:
    return Variable(constant(0.0, compiler.target().lanes))


@Kernel
def squared_norms(
    rule: Rule,
    first: Value,
    end: Value,
    stretches: Integers,
    addresses: Integers,
    values: Floats,
    norms: Doubles,
) -> None:
    arrays, numbers = unpack(Arrays, addresses, values)
    for stretch in loop(first, end):
        squares = _zero()
        for half in loop(0, 2):
            for at in _places(arrays, stretches + STRETCH_COLUMNS * stretch + 3 * half):
                for gradient in _gradients(rule, arrays, numbers, at):
                    squares.value += gradient * gradient
        norms[stretch] = squares.value.total().converted(DOUBLE)


@Kernel
def step(
    rule: Rule,
    first: Value,
    end: Value,
    stretches: Integers,
    addresses: Integers,
    values: Floats,
    norms: Doubles,
    count: Value,
    key: Integers,
    noise: Floats,
    sums: Doubles,
) -> None:
    """Step the posterior, and sample the next weights.

    For each half of a stretch, `sums` gets the sum of w - centre and that of its expected square.
    """
    arrays, numbers = unpack(Arrays, addresses, values)
    shrink = constant(1.0)
    if rule.limits_norm:
        squares = Variable(constant(0.0, element=DOUBLE))
        for stretch in loop(0, count):
            squares.value += norms[stretch]
        shrink = at_most(numbers.max_norm / squares.value.call("sqrt").converted(FLOAT), 1.0)
    for stretch in loop(first, end):
        row = stretches + STRETCH_COLUMNS * stretch
        if rule.is_gaussian:
            fill_normal(key, row[0], row[1], noise, noise + NOISE_ROOM // 2)
        for half in loop(0, 2):
            noise_by_weight = noise + (half * (NOISE_ROOM // 2) - row[3 * half])
            offsets, squares = _zero(), _zero()
            for at in _places(arrays, row + 3 * half):
                mean, sigma = _move(rule, arrays, numbers, at, shrink)
                drawn = mean if sigma is None else mean + sigma * at.load(noise_by_weight)
                at.store(arrays.weights, at.counted(rule, arrays, drawn))
                offset = mean - at.centre
                square = offset * offset if sigma is None else offset * offset + sigma * sigma
                if rule.spread == "gates":
                    keep = at.load(arrays.keep_probability)
                    offset = keep * mean - at.centre
                    square = keep * square + (1.0 - keep) * at.centre * at.centre
                offsets.value += at.counted(rule, arrays, offset)
                squares.value += at.counted(rule, arrays, square)
            for place, variable in enumerate((offsets, squares)):
                sums[4 * stretch + 2 * half + place] = variable.value.total().converted(DOUBLE)


def _move(
    rule: Rule, arrays: Arrays, numbers: Numbers, at: _Place, shrink: Value
) -> tuple[Value, Value | None]:
    """Step one vector of weights, and return the new mean and sigma."""
    by_mean, *by_spread = (g * shrink for g in _gradients(rule, arrays, numbers, at))
    if rule.optimizer == "ivon":
        return _move_by_ivon(rule, arrays, numbers, at, by_mean, *by_spread)
    change = direction(rule, numbers, at, arrays.mean_momentum, arrays.mean_square, by_mean)
    mean = at.load(arrays.mean) - numbers.rate * change
    at.store(arrays.mean, mean)
    if not rule.is_gaussian:
        return mean, None
    spread = at.load(arrays.spread)
    if rule.learns_sigma:
        change = direction(
            rule, numbers, at, arrays.spread_momentum, arrays.spread_square, *by_spread
        )
        spread = in_range(rule, numbers, spread, spread - numbers.sigma_rate * change)
        at.store(arrays.spread, spread)
    return mean, _sigma(rule, spread)


def _move_by_ivon(
    rule: Rule, arrays: Arrays, numbers: Numbers, at: _Place, by_mean: Value, by_log: Value
) -> tuple[Value, Value]:
    mean, before = at.load(arrays.mean), at.load(arrays.spread)
    pull = numbers.per_example * numbers.complexity_share / at.width
    decay, g = at.counted(rule, arrays, pull * (mean - at.centre)), at.load(arrays.mean_momentum)
    g += (1.0 - numbers.momentum) * (by_mean * numbers.per_example - decay - g)
    change = numbers.sigma_rate * by_log
    after = before - 0.5 * log(1.0 + (change + 0.5 * change * change))
    mean -= numbers.rate * (numbers.unbias * g + decay) * exp(2.0 * after)
    spread = in_range(rule, numbers, before, after)
    for array, value in ((arrays.mean_momentum, g), (arrays.mean, mean), (arrays.spread, spread)):
        at.store(array, value)
    return mean, exp(spread)


@Kernel
def drop(
    _: None, runs: Value, table: Integers, gates: Floats, kept: Floats, weights: Floats
) -> None:
    """Apply dropout. A row of `table` holds a run's first weight, first gate and length."""
    lanes = compiler.target().lanes
    for run in loop(0, runs):
        first, gate, count = (table[3 * run + column] for column in range(3))
        for done in loop(0, count, lanes):
            mask = constant(list(range(lanes)), lanes, WORD) < (count - done).converted(WORD)
            is_kept, place = (gates + (gate + done)).load(lanes, mask), first + done
            (kept + place).store(is_kept, mask)
            (weights + place).store(is_kept * (weights + place).load(lanes, mask), mask)


@Kernel
def refit_gauss(
    adapts: tuple[bool, bool, float],
    count: Value,
    stretches: Integers,
    sums: Doubles,
    priors: Value,
    members: Doubles,
    totals: Doubles,
    fitted: Floats,
) -> None:
    """Refit each Gaussian prior from the sums that `step` left.

    `adapts` says whether the mean adapts, whether the variance does, and the least variance.
    `members` counts each prior's weights.
    """
    for place in loop(0, 2 * priors):
        totals[place] = 0.0
    for stretch in loop(0, count):
        for half in range(2):
            pair = totals + 2 * stretches[STRETCH_COLUMNS * stretch + 3 * half + 2]
            pair.add((sums + (4 * stretch + 2 * half)).load(2))
    for prior in loop(0, priors):
        offset, square = (totals[2 * prior + i] / at_least(members[prior], 1.0) for i in range(2))
        if adapts[0]:
            fitted[2 * prior] += offset.converted(FLOAT)
            square -= offset * offset
        if adapts[1]:
            fitted[2 * prior + 1] = at_least(square.converted(FLOAT), adapts[2])
