"""`policy.shrinking` as an ONNX graph, which leaves its pixels as `Patches.of_strips` reads them.

ONNX Runtime is fast only at picking rows, at transposing matrices, and at sums of bytes that are written as
quantised ones. So that is all that this does, and the order of its picks is what sorts the pixels into patches.
"""

import numpy as np
import onnx

from robostage.policy.optics import CELL_PX
from robostage.policy.shrinking import sample_places

OPSET = 17
_MEAN = """
    {0}_a = Gather <axis = {2}> ({1}, {0}_first)
    {0}_b = Gather <axis = {2}> ({1}, {0}_second)
    {0}_real_a = DequantizeLinear({0}_a, half, zero)
    {0}_real_b = DequantizeLinear({0}_b, half, zero)
    {0}_sum = Add({0}_real_a, {0}_real_b)
    {0} = QuantizeLinear({0}_sum, one, zero)
"""
_GRAPH = """
shrink (uint8[{history}, height, width, 3] frames) => (uint8[1, {side}, {depth}, {side}] strips) {{
    height = Shape <start = 1, end = 2> (frames)
    width = Shape <start = 2, end = 3> (frames)
    far_rows = Mul(row_places, height)
    row_pairs = Div(far_rows, quarters)
    rows_first, rows_second = Split(row_pairs)
    {rows}
    by_row = Reshape(rows, by_row_shape)
    transposed = Transpose(by_row)
    by_column = Reshape(transposed, by_column_shape)
    far_columns = Mul(column_places, width)
    column_pairs = Div(far_columns, quarters)
    columns_first, columns_second = Split(column_pairs)
    {columns}
    strips = Reshape(columns, strips_shape)
}}"""


def resizing_graph(name: str, size_px: int, history: int) -> onnx.GraphProto:
    """From one view's frames, as NAME, to NAME_strips."""
    side, depth = size_px // CELL_PX, 3 * history * CELL_PX**2
    places = sample_places(size_px).reshape(2, side, CELL_PX)
    means = {"rows": _MEAN.format("rows", "frames", 1), "columns": _MEAN.format("columns", "by_column", 0)}
    graph = onnx.parser.parse_graph(_GRAPH.format(history=history, side=side, depth=depth, **means))
    constants = {
        "half": np.float32(0.5),
        "one": np.float32(1),
        "zero": np.uint8(0),
        "quarters": 4 * size_px,
        "row_places": places.swapaxes(1, 2).ravel(),
        "column_places": places.ravel(),
        "by_row_shape": [history * size_px, -1],
        "by_column_shape": [-1, 3 * history * size_px],
        "strips_shape": [1, side, depth, side],
    }
    graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items())
    graph = onnx.compose.add_prefix_graph(graph, f"{name}_")
    for node in graph.node:
        node.input[:] = [name if each == graph.input[0].name else each for each in node.input]
    graph.input[0].name = name
    for dimension in graph.input[0].type.tensor_type.shape.dim[1:3]:
        dimension.dim_param = ""  # or all views would be taken to have one size
    return graph


def resizing_each(size_px: int, history: int) -> onnx.GraphProto:
    """From `views`, a sequence of any length, to views_strips."""
    one, helper = resizing_graph("view", size_px, history), onnx.helper
    nodes = [
        helper.make_node("SequenceMap", ["views"], ["views_each"], body=one),
        helper.make_node("ConcatFromSequence", ["views_each"], ["views_strips"], axis=0),
    ]
    views = helper.make_value_info("views", helper.make_sequence_type_proto(one.input[0].type))
    return helper.make_graph(
        nodes, "shrink", [views], [helper.make_tensor_value_info("views_strips", onnx.TensorProto.UINT8, None)]
    )
