"""The scan of `networks/mdlstm.py` in Triton, forward and backward.

One program scans one utterance in one direction, an anti-diagonal at a time, with its recurrent
weights in registers. A diagonal has two phases, the product and the cells, which spread their
values over the threads differently. They meet in memory, behind a barrier.

Arrays are [utterance, time, frequency, direction, values]. A tile is a size rounded up to a power
of two. The recurrent inputs, or `sources`, are the outputs at the earlier time and then those at
the lower frequency.
"""

import triton
import triton.language as tl

from vinn_cli.networks.mdlstm import STATE_LIMIT

_STATE_LIMIT = tl.constexpr(STATE_LIMIT)


@triton.jit(do_not_specialize=["padded"])
def forward(
    nets: tl.tensor,  # what the inputs and the bias give each of the five gates
    transposed: tl.tensor,  # [direction, sources, gates]
    peepholes: tl.tensor,
    lengths: tl.tensor,  # in input frames
    outputs: tl.tensor,
    kept: tl.tensor,  # the five gates' activations and the state, for the backward pass
    sources: tl.tensor,
    scratch: tl.tensor,
    padded: tl.tensor,
    FRAMES_A_POINT: tl.constexpr,
    HEIGHT: tl.constexpr,
    CELLS: tl.constexpr,
    HEIGHT_TILE: tl.constexpr,
    CELL_TILE: tl.constexpr,
    SOURCE_TILE: tl.constexpr,
    GATE_TILE: tl.constexpr,
) -> None:
    utterance, direction = tl.program_id(0), tl.program_id(1)
    length = tl.cdiv(tl.load(lengths + utterance), FRAMES_A_POINT)
    cells_before = utterance.to(tl.int64) * padded * (HEIGHT * 4 * CELLS)
    nets, outputs = nets + 5 * cells_before, outputs + cells_before
    kept, sources = kept + 6 * cells_before, sources + 2 * cells_before
    frequency, cell = tl.arange(0, HEIGHT_TILE)[:, None], tl.arange(0, CELL_TILE)[None, :]
    source, gate = tl.arange(0, SOURCE_TILE)[None, :], tl.arange(0, GATE_TILE)[None, :]
    transposed += direction * 10 * CELLS * CELLS
    matrix = _matrix(transposed, 2 * CELLS, SOURCE_TILE, 5 * CELLS, GATE_TILE, HEIGHT_TILE)
    peep_admit, peep_earlier, peep_lower, peep_emit = _four(
        peepholes + direction * 4 * CELLS + cell + 0 * frequency, cell < CELLS, CELLS
    )
    sums = scratch + ((utterance * 4 + direction) * HEIGHT_TILE + frequency) * GATE_TILE
    state = tl.zeros((HEIGHT_TILE, CELL_TILE), tl.float32)
    for diagonal in range(length + HEIGHT - 1):
        time = diagonal - frequency
        place, on_grid = _points(time, frequency, direction, length, HEIGHT)
        mask = on_grid & (cell < CELLS)
        net_admit, net_earlier, net_lower, net_content, net_emit = _five(
            nets + place * 5 * CELLS + cell, mask, CELLS
        )
        below, has_below = _points(time, frequency - 1, direction, length, HEIGHT)
        lower = tl.load(kept + below * 6 * CELLS + 5 * CELLS + cell, has_below & mask, 0.0)

        is_lower, is_source = source // CELLS, source < 2 * CELLS
        origin, has_origin = _points(
            time - 1 + is_lower, frequency - is_lower, direction, length, HEIGHT
        )
        inputs = tl.load(outputs + origin * CELLS + source % CELLS, has_origin & is_source, 0.0)
        tl.store(sources + place * 2 * CELLS + source, inputs, on_grid & is_source)
        tl.store(sums + gate, _product(inputs, matrix))
        tl.debug_barrier()

        sum_admit, sum_earlier, sum_lower, sum_content, sum_emit = _five(sums + cell, mask, CELLS)
        admit = _sigmoid(net_admit + sum_admit + peep_admit * (state + lower))
        keep_earlier = _sigmoid(net_earlier + sum_earlier + peep_earlier * state)
        keep_lower = _sigmoid(net_lower + sum_lower + peep_lower * lower)
        content = _tanh(net_content + sum_content)
        state = admit * content + keep_earlier * state + keep_lower * lower
        state = _clipped(state, mask, _STATE_LIMIT)
        emit = _sigmoid(net_emit + sum_emit + peep_emit * state)
        tl.store(outputs + place * CELLS + cell, emit * _tanh(state), mask)
        kept_here = kept + place * 6 * CELLS + cell
        _store_five(kept_here, admit, keep_earlier, keep_lower, content, emit, mask, CELLS)
        tl.store(kept_here + 5 * CELLS, state, mask)
        tl.debug_barrier()


# Knowing the weights' alignment, Triton would spread them over the threads in a way that needs more
# barriers in each product.
@triton.jit(do_not_specialize=["padded"], do_not_specialize_on_alignment=["recurrent", "peepholes"])
def backward(
    by_outputs: tl.tensor,  # `by_x` is the gradient of the loss with respect to x
    kept: tl.tensor,
    recurrent: tl.tensor,  # [direction, gates, sources]
    peepholes: tl.tensor,
    lengths: tl.tensor,
    by_nets: tl.tensor,
    by_peepholes: tl.tensor,  # [utterance, direction, peepholes]
    scratch: tl.tensor,
    padded: tl.tensor,
    CLIP: tl.constexpr,
    FRAMES_A_POINT: tl.constexpr,
    HEIGHT: tl.constexpr,
    CELLS: tl.constexpr,
    HEIGHT_TILE: tl.constexpr,
    CELL_TILE: tl.constexpr,
    SOURCE_TILE: tl.constexpr,
    GATE_TILE: tl.constexpr,
) -> None:
    utterance, direction = tl.program_id(0), tl.program_id(1)
    length = tl.cdiv(tl.load(lengths + utterance), FRAMES_A_POINT)
    cells_before = utterance.to(tl.int64) * padded * (HEIGHT * 4 * CELLS)
    by_outputs, kept = by_outputs + cells_before, kept + 6 * cells_before
    by_nets += 5 * cells_before
    frequency, cell = tl.arange(0, HEIGHT_TILE)[:, None], tl.arange(0, CELL_TILE)[None, :]
    source, gate = tl.arange(0, SOURCE_TILE)[None, :], tl.arange(0, GATE_TILE)[None, :]
    recurrent += direction * 10 * CELLS * CELLS
    matrix = _matrix(recurrent, 5 * CELLS, GATE_TILE, 2 * CELLS, SOURCE_TILE, HEIGHT_TILE)
    peep_admit, peep_earlier, peep_lower, peep_emit = _four(
        peepholes + direction * 4 * CELLS + cell + 0 * frequency, cell < CELLS, CELLS
    )
    # A frequency's row holds the gradient for its sources, and then that for the state below it.
    # The latter is read and written in one phase, so it has two places, which take turns.
    row = scratch + ((utterance * 4 + direction) * HEIGHT_TILE + frequency) * 2 * SOURCE_TILE
    row_above = row + 2 * SOURCE_TILE
    by_state = tl.zeros((HEIGHT_TILE, CELL_TILE), tl.float32)
    by_peep_admit, by_peep_earlier = by_state, by_state
    by_peep_lower, by_peep_emit = by_state, by_state
    last = length + HEIGHT - 2
    recalled = _recalled(
        kept, by_outputs, last - frequency, frequency, cell, direction, length, HEIGHT, CELLS
    )
    for done in range(last + 1):
        time, turn = last - done - frequency, done % 2
        place, on_grid = _points(time, frequency, direction, length, HEIGHT)
        mask = on_grid & (cell < CELLS)
        admit, keep_earlier, keep_lower, content, emit, state, earlier, lower, by_output = recalled
        has_above = mask & (frequency < HEIGHT - 1) & (done > 0)
        from_later = tl.load(row + cell, mask & (done > 0), 0.0)
        by_output += from_later + tl.load(row_above + CELLS + cell, has_above, 0.0)
        by_state += tl.load(row_above + SOURCE_TILE + (1 - turn) * CELL_TILE + cell, has_above, 0.0)
        # The next diagonal is loaded now, so that its latency passes during the arithmetic.
        recalled = _recalled(
            kept, by_outputs, time - 1, frequency, cell, direction, length, HEIGHT, CELLS
        )

        squashed = _tanh(state)
        by_emit = _clipped(by_output * squashed * emit * (1 - emit), mask, CLIP)
        by_state += by_output * emit * (1 - squashed * squashed) + by_emit * peep_emit
        by_state = tl.where(mask & (tl.abs(state) < _STATE_LIMIT), by_state, 0.0)
        by_admit = _clipped(by_state * content * admit * (1 - admit), mask, CLIP)
        by_earlier = _clipped(by_state * earlier * keep_earlier * (1 - keep_earlier), mask, CLIP)
        by_lower = _clipped(by_state * lower * keep_lower * (1 - keep_lower), mask, CLIP)
        by_content = _clipped(by_state * admit * (1 - content * content), mask, CLIP)
        by_gates = by_nets + place * 5 * CELLS
        _store_five(
            by_gates + cell, by_admit, by_earlier, by_lower, by_content, by_emit, mask, CELLS
        )
        by_state_below = by_state * keep_lower + by_admit * peep_admit + by_lower * peep_lower
        tl.store(row + SOURCE_TILE + turn * CELL_TILE + cell, by_state_below)
        by_peep_admit += by_admit * (earlier + lower)
        by_peep_earlier += by_earlier * earlier
        by_peep_lower += by_lower * lower
        by_peep_emit += by_emit * state
        by_state = by_state * keep_earlier + by_admit * peep_admit + by_earlier * peep_earlier
        tl.debug_barrier()

        by_all_gates = tl.load(by_gates + gate, on_grid & (gate < 5 * CELLS), 0.0)
        tl.store(row + source, _product(by_all_gates, matrix))
        tl.debug_barrier()
    by_peepholes += (utterance * 4 + direction) * 4 * CELLS
    is_cell = cell < CELLS
    tl.store(by_peepholes + cell, tl.sum(by_peep_admit, 0, keep_dims=True), is_cell)
    tl.store(by_peepholes + CELLS + cell, tl.sum(by_peep_earlier, 0, keep_dims=True), is_cell)
    tl.store(by_peepholes + 2 * CELLS + cell, tl.sum(by_peep_lower, 0, keep_dims=True), is_cell)
    tl.store(by_peepholes + 3 * CELLS + cell, tl.sum(by_peep_emit, 0, keep_dims=True), is_cell)


@triton.jit
def _recalled(
    kept: tl.tensor,
    by_outputs: tl.tensor,
    time: tl.tensor,
    frequency: tl.tensor,
    cell: tl.tensor,
    direction: tl.tensor,
    length: tl.tensor,
    HEIGHT: tl.constexpr,
    CELLS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Load a diagonal's gates, its own, earlier and lower states, and its outputs' gradient."""
    place, on_grid = _points(time, frequency, direction, length, HEIGHT)
    before, has_before = _points(time - 1, frequency, direction, length, HEIGHT)
    below, has_below = _points(time, frequency - 1, direction, length, HEIGHT)
    mask, states = on_grid & (cell < CELLS), kept + 5 * CELLS + cell
    admit, keep_earlier, keep_lower, content, emit = _five(
        kept + place * 6 * CELLS + cell, mask, CELLS
    )
    state = tl.load(states + place * 6 * CELLS, mask, 0.0)
    earlier = tl.load(states + before * 6 * CELLS, mask & has_before, 0.0)
    lower = tl.load(states + below * 6 * CELLS, mask & has_below, 0.0)
    by_output = tl.load(by_outputs + place * CELLS + cell, mask, 0.0)
    return admit, keep_earlier, keep_lower, content, emit, state, earlier, lower, by_output


@triton.jit
def _points(
    time: tl.tensor,
    frequency: tl.tensor,
    direction: tl.tensor,
    length: tl.tensor,
    HEIGHT: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Map a direction's coordinates to array indices, and say whether each is on the grid."""
    true_time = tl.where(direction % 2 == 1, length - 1 - time, time)
    true_frequency = tl.where(direction >= 2, HEIGHT - 1 - frequency, frequency)
    on_grid = (time >= 0) & (time < length) & (frequency >= 0) & (frequency < HEIGHT)
    return (true_time * HEIGHT + true_frequency) * 4 + direction, on_grid


@triton.jit
def _matrix(
    start: tl.tensor,
    ROWS: tl.constexpr,
    ROW_TILE: tl.constexpr,
    COLUMNS: tl.constexpr,
    COLUMN_TILE: tl.constexpr,
    HEIGHT_TILE: tl.constexpr,
) -> tl.tensor:
    """Load a matrix. A small one is copied for each frequency, so that no sum crosses threads."""
    row, column = tl.arange(0, ROW_TILE)[None, :, None], tl.arange(0, COLUMN_TILE)[None, None, :]
    if ROW_TILE * COLUMN_TILE <= 4096:
        row += tl.zeros((HEIGHT_TILE, 1, 1), tl.int32)
    return tl.load(start + row * COLUMNS + column, (row < ROWS) & (column < COLUMNS), 0.0)


@triton.jit
def _product(rows: tl.tensor, matrix: tl.tensor) -> tl.tensor:
    return tl.sum(rows[:, :, None] * matrix, 1)


@triton.jit
def _four(start: tl.tensor, mask: tl.tensor, CELLS: tl.constexpr) -> tuple[tl.tensor, ...]:
    return (
        tl.load(start, mask, 0.0),
        tl.load(start + CELLS, mask, 0.0),
        tl.load(start + 2 * CELLS, mask, 0.0),
        tl.load(start + 3 * CELLS, mask, 0.0),
    )


@triton.jit
def _five(start: tl.tensor, mask: tl.tensor, CELLS: tl.constexpr) -> tuple[tl.tensor, ...]:
    first, second, third, fourth = _four(start, mask, CELLS)
    return first, second, third, fourth, tl.load(start + 4 * CELLS, mask, 0.0)


@triton.jit
def _store_five(
    start: tl.tensor,
    admit: tl.tensor,
    keep_earlier: tl.tensor,
    keep_lower: tl.tensor,
    content: tl.tensor,
    emit: tl.tensor,
    mask: tl.tensor,
    CELLS: tl.constexpr,
) -> None:
    tl.store(start, admit, mask)
    tl.store(start + CELLS, keep_earlier, mask)
    tl.store(start + 2 * CELLS, keep_lower, mask)
    tl.store(start + 3 * CELLS, content, mask)
    tl.store(start + 4 * CELLS, emit, mask)


@triton.jit
def _clipped(values: tl.tensor, mask: tl.tensor, BOUND: tl.constexpr) -> tl.tensor:
    """Clip the values. A NaN passes through, so that divergence is noticed."""
    return tl.where(mask, tl.clamp(values, -BOUND, BOUND, tl.PropagateNan.ALL), 0.0)


@triton.jit
def _sigmoid(net: tl.tensor) -> tl.tensor:
    return tl.fdiv(1.0, 1.0 + tl.exp(-net))


@triton.jit
def _tanh(net: tl.tensor) -> tl.tensor:
    return 2.0 * _sigmoid(2.0 * net) - 1.0
