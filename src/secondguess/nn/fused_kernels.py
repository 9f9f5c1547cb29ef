"""The Triton kernels of `fused`. A program's first index is its member.

Layer 0 is the input and layer 3 the output. `WIDTH_i` is a layer's size, and `BLOCK_i` its padded
size. Padding is loaded as zero, and every activation maps zero to zero.
"""

import triton
import triton.language as tl


@triton.jit
def compute_outputs(
    x: tl.tensor,
    x_strides: tl.tuple,
    parameters: tl.tuple,
    outputs: tl.tensor,
    WIDTH_0: tl.constexpr,
    WIDTH_1: tl.constexpr,
    WIDTH_2: tl.constexpr,
    WIDTH_3: tl.constexpr,
    BLOCK_0: tl.constexpr,
    BLOCK_1: tl.constexpr,
    BLOCK_2: tl.constexpr,
    BLOCK_3: tl.constexpr,
    ROW_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    """Write `outputs`, with one program for each member and block of rows."""
    rows = tl.program_id(1) * ROW_BLOCK + tl.arange(0, ROW_BLOCK)
    units_0, units_1 = tl.arange(0, BLOCK_0), tl.arange(0, BLOCK_1)
    units_2, units_3 = tl.arange(0, BLOCK_2), tl.arange(0, BLOCK_3)
    weight_0, bias_0 = _load_layer(parameters[0], parameters[1], units_1, WIDTH_1, units_0, WIDTH_0)
    weight_1, bias_1 = _load_layer(parameters[2], parameters[3], units_2, WIDTH_2, units_1, WIDTH_1)
    weight_2, bias_2 = _load_layer(parameters[4], parameters[5], units_3, WIDTH_3, units_2, WIDTH_2)

    values = _load_strided(x, x_strides, units_0, WIDTH_0, rows, ROW_COUNT)
    values, _ = _activate(tl.dot(weight_0, values, input_precision="tf32x3") + bias_0, ACTIVATION)
    values, _ = _activate(tl.dot(weight_1, values, input_precision="tf32x3") + bias_1, ACTIVATION)
    values = tl.dot(weight_2, values, input_precision="tf32x3") + bias_2
    _store_matrix(outputs, values, units_3, WIDTH_3, rows, ROW_COUNT)


@triton.jit
def compute_gradients(
    x: tl.tensor,
    x_strides: tl.tuple,
    parameters: tl.tuple,
    output_gradient: tl.tensor,
    gradients: tl.tuple,
    WIDTH_0: tl.constexpr,
    WIDTH_1: tl.constexpr,
    WIDTH_2: tl.constexpr,
    WIDTH_3: tl.constexpr,
    BLOCK_0: tl.constexpr,
    BLOCK_1: tl.constexpr,
    BLOCK_2: tl.constexpr,
    BLOCK_3: tl.constexpr,
    ROW_COUNT: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    """Write `gradients`, with one program per member, so that rows are summed in a fixed order."""
    units_0, units_1 = tl.arange(0, BLOCK_0), tl.arange(0, BLOCK_1)
    units_2, units_3 = tl.arange(0, BLOCK_2), tl.arange(0, BLOCK_3)
    weight_0, bias_0 = _load_layer(parameters[0], parameters[1], units_1, WIDTH_1, units_0, WIDTH_0)
    weight_1, bias_1 = _load_layer(parameters[2], parameters[3], units_2, WIDTH_2, units_1, WIDTH_1)
    weight_2, bias_2 = _load_layer(parameters[4], parameters[5], units_3, WIDTH_3, units_2, WIDTH_2)
    weight_sum_0, bias_sum_0 = tl.zeros_like(weight_0), tl.zeros_like(bias_0)
    weight_sum_1, bias_sum_1 = tl.zeros_like(weight_1), tl.zeros_like(bias_1)
    weight_sum_2, bias_sum_2 = tl.zeros_like(weight_2), tl.zeros_like(bias_2)

    for start in range(0, ROW_COUNT, ROW_BLOCK):
        rows = start + tl.arange(0, ROW_BLOCK)
        values_0 = _load_strided(x, x_strides, units_0, WIDTH_0, rows, ROW_COUNT)
        values_1, slope_1 = _activate(tl.dot(weight_0, values_0) + bias_0, ACTIVATION)
        values_2, slope_2 = _activate(tl.dot(weight_1, values_1) + bias_1, ACTIVATION)

        delta_3 = _load_matrix(output_gradient, units_3, WIDTH_3, rows, ROW_COUNT)
        weight_sum_2 = tl.dot(delta_3, values_2.T, weight_sum_2)
        bias_sum_2 += tl.sum(delta_3, axis=1, keep_dims=True)
        delta_2 = tl.dot(weight_2.T, delta_3) * slope_2
        weight_sum_1 = tl.dot(delta_2, values_1.T, weight_sum_1)
        bias_sum_1 += tl.sum(delta_2, axis=1, keep_dims=True)
        delta_1 = tl.dot(weight_1.T, delta_2) * slope_1
        weight_sum_0 = tl.dot(delta_1, values_0.T, weight_sum_0)
        bias_sum_0 += tl.sum(delta_1, axis=1, keep_dims=True)

    column = tl.arange(0, 1)
    _store_matrix(gradients[0], weight_sum_0, units_1, WIDTH_1, units_0, WIDTH_0)
    _store_matrix(gradients[1], bias_sum_0, units_1, WIDTH_1, column, 1)
    _store_matrix(gradients[2], weight_sum_1, units_2, WIDTH_2, units_1, WIDTH_1)
    _store_matrix(gradients[3], bias_sum_1, units_2, WIDTH_2, column, 1)
    _store_matrix(gradients[4], weight_sum_2, units_3, WIDTH_3, units_2, WIDTH_2)
    _store_matrix(gradients[5], bias_sum_2, units_3, WIDTH_3, column, 1)


@triton.jit
def _activate(z: tl.tensor, ACTIVATION: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the activation of `z`, and its derivative."""
    if ACTIVATION == "relu":
        values, slope = tl.where(z < 0, 0.0, z), tl.where(z > 0, 1.0, 0.0)
    elif ACTIVATION == "silu":
        gate = tl.sigmoid(z)
        values, slope = z * gate, gate * (1 + z * (1 - gate))
    else:
        tl.static_assert(ACTIVATION == "tanh")
        values = 2 * tl.sigmoid(2 * z) - 1
        slope = 1 - values * values
    return values, slope


@triton.jit
def _load_layer(
    weight: tl.tensor,
    bias: tl.tensor,
    outputs: tl.tensor,
    OUTPUT_COUNT: tl.constexpr,
    inputs: tl.tensor,
    INPUT_COUNT: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    weights = _load_matrix(weight, outputs, OUTPUT_COUNT, inputs, INPUT_COUNT)
    return weights, _load_matrix(bias, outputs, OUTPUT_COUNT, tl.arange(0, 1), 1)


@triton.jit
def _load_matrix(
    array: tl.tensor, i: tl.tensor, HEIGHT: tl.constexpr, j: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """Load `array[member, i, j]`, where `array` is contiguous and (member, HEIGHT, WIDTH)."""
    return _load_strided(array, (HEIGHT * WIDTH, WIDTH, 1), i, HEIGHT, j, WIDTH)


@triton.jit
def _load_strided(
    array: tl.tensor,
    strides: tl.tuple,
    i: tl.tensor,
    HEIGHT: tl.constexpr,
    j: tl.tensor,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    offsets = tl.program_id(0) * strides[0] + i[:, None] * strides[1] + j[None, :] * strides[2]
    return tl.load(array + offsets, (i[:, None] < HEIGHT) & (j[None, :] < WIDTH), other=0.0)


@triton.jit
def _store_matrix(
    array: tl.tensor,
    values: tl.tensor,
    i: tl.tensor,
    HEIGHT: tl.constexpr,
    j: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    offsets = (tl.program_id(0) * HEIGHT + i[:, None]) * WIDTH + j[None, :]
    tl.store(array + offsets, values, (i[:, None] < HEIGHT) & (j[None, :] < WIDTH))
