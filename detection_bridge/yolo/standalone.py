"""An ONNX graph that does all that `watch` does to a frame: the scaling before the network, and NMS after it.

The steps are written in ONNX's text format. Tests hold them equal to `Scale`, `Sample` and Ultralytics' NMS.
"""

import onnx
import onnx.parser
import onnx.utils

from .viewing import MAX_DETECTIONS, NMS_IOU, SHAPE_TOLERANCE, STRIDE, Scale

OPSET = 18
_INPUT, _OUTPUT = "images", "output0"  # of the network, as Ultralytics names them

_CONSTANTS = """
    i0 = Constant<value_ints = [0]>()
    i1 = Constant<value_ints = [1]>()
    i2 = Constant<value_ints = [2]>()
    i3 = Constant<value_ints = [3]>()
    i4 = Constant<value_ints = [4]>()
    last = Constant<value_ints = [-1]>()
    rows_columns = Constant<value_ints = [0, 1]>()
    far = Constant<value_ints = [1000000, 1000000]>()
    d0 = Constant<value = double {0}>()
    d1 = Constant<value = double {1}>()
    f0 = Constant<value_float = 0.0>()
    f2 = Constant<value_float = 2.0>()
    f255 = Constant<value_float = 255.0>()
    size_int = Shape<end = 2>(image)
    size = Cast<to = 11>(size_int)
    long = ReduceMax<keepdims = 0>(size)
    short = ReduceMin<keepdims = 0>(size)
"""

# OpenCV's INTER_AREA along one axis: the running sum, read at the edges of the new pixels, and differenced.
_SHRINK = """
    old{axis} = Gather(size, i{axis})
    new{axis} = Gather(zoomed_size, i{axis})
    count{axis} = Squeeze(new{axis})
    stop{axis} = Add(count{axis}, d1)
    steps{axis} = Range(d0, stop{axis}, d1)
    pitch{axis} = Div(old{axis}, new{axis})
    edges{axis} = Mul(steps{axis}, pitch{axis})
    floor{axis} = Floor(edges{axis})
    end{axis} = Sub(old{axis}, d1)
    cell{axis} = Min(floor{axis}, end{axis})
    index{axis} = Cast<to = 7>(cell{axis})
    rest{axis} = Sub(edges{axis}, cell{axis})
    rest_float{axis} = Cast<to = 1>(rest{axis})
    spread{axis} = Constant<value_ints = {spread}>()
    share{axis} = Reshape(rest_float{axis}, spread{axis})
    along{axis} = Constant<value_int = {axis}>()
    sums{axis} = CumSum<exclusive = 1>({source}, along{axis})
    before{axis} = Gather<axis = {axis}>(sums{axis}, index{axis})
    cut{axis} = Gather<axis = {axis}>({source}, index{axis})
    part{axis} = Mul(cut{axis}, share{axis})
    area{axis} = Add(before{axis}, part{axis})
    beyond{axis} = Constant<value_ints = [1000000]>()
    to{axis} = Slice(area{axis}, i1, beyond{axis}, i{axis})
    from{axis} = Slice(area{axis}, i0, last, i{axis})
    total{axis} = Sub(to{axis}, from{axis})
    pitch_float{axis} = Cast<to = 1>(pitch{axis})
    shrunk{axis} = Div(total{axis}, pitch_float{axis})
"""

_RESIZE = f"""
    exact_size = Mul(size, zoom)
    rounded_size = Round(exact_size)
    zoomed_size = Max(rounded_size, d1)
    zoomed_int = Cast<to = 7>(zoomed_size)
    pixels = Cast<to = 1>(image)
    shrinks = Less(zoom, d1)
    resized = If(shrinks) <
        then_branch = by_area () => (float[?, ?, 3] shrunk1) {{
            {_SHRINK.format(axis=0, source="pixels", spread=[-1, 1, 1])}
            {_SHRINK.format(axis=1, source="shrunk0", spread=[1, -1, 1])}
        }},
        else_branch = cubic () => (float[?, ?, 3] enlarged) {{
            planes = Transpose<perm = [2, 0, 1]>(pixels)
            batch = Unsqueeze(planes, i0)
            plane_size = Cast<to = 7>(zoomed_size)
            batch_size = Concat<axis = 0>(i1, i3, plane_size)
            enlarged_batch = Resize<mode = "cubic">(batch, , , batch_size)
            enlarged_planes = Squeeze(enlarged_batch, i0)
            enlarged = Transpose<perm = [1, 2, 0]>(enlarged_planes)
        }}
    >
    whole_levels = Round(resized)
    zoomed = Clip(whole_levels, f0, f255)
"""

# To whole strides, with the median colour of every fourth row and column.
_PAD = f"""
    starts = Constant<value_ints = [0, 0]>()
    fourth = Constant<value_ints = [4, 4]>()
    sparse = Slice(zoomed, starts, far, rows_columns, fourth)
    list_shape = Constant<value_ints = [-1, 3]>()
    colours = Reshape(sparse, list_shape)
    samples = Shape<end = 1>(colours)
    upper = Div(samples, i2)
    top = Sub(samples, i1)
    lower = Div(top, i2)
    half = Add(upper, i1)
    ranked, ranks = TopK<axis = 0>(colours, half)
    middle = Concat<axis = 0>(lower, upper)
    middles = Gather(ranked, middle)
    median = ReduceMean<keepdims = 0>(middles, i0)
    colour = Round(median)
    stride = Constant<value_ints = [{STRIDE}]>()
    negated = Neg(zoomed_int)
    margins = Mod(negated, stride)
    pads = Concat<axis = 0>(starts, i0, margins, i0)
    centred = Sub(zoomed, colour)
    centred_padded = Pad(centred, pads)
    padded = Add(centred_padded, colour)
    unit = Div(padded, f255)
    channels_first = Transpose<perm = [2, 0, 1]>(unit)
    {_INPUT} = Unsqueeze(channels_first, i0)
"""

# Each box takes its best class. Boxes of different classes are moved apart, so that one NMS serves them all.
_SUPPRESS = f"""
    prediction = Squeeze({_OUTPUT}, i0)
    candidates = Transpose(prediction)
    centres = Slice(candidates, i0, i2, i1)
    sides = Slice(candidates, i2, i4, i1)
    class_scores = Slice(candidates, i4, class_end, i1)
    radii = Div(sides, f2)
    top_left = Sub(centres, radii)
    bottom_right = Add(centres, radii)
    corners = Concat<axis = 1>(top_left, bottom_right)
    best_scores = ReduceMax<keepdims = 0>(class_scores, i1)
    best_classes = ArgMax<axis = 1, keepdims = 0>(class_scores)
    class_column = Unsqueeze(best_classes, i1)
    class_float = Cast<to = 1>(class_column)
    gap = Constant<value_float = 7680.0>()
    offsets = Mul(class_float, gap)
    apart = Add(corners, offsets)
    nms_boxes = Unsqueeze(apart, i0)
    nms_scores = Unsqueeze(best_scores, rows_columns)
    most = Constant<value_ints = [{MAX_DETECTIONS}]>()
    iou = Constant<value_floats = [{NMS_IOU}]>()
    selected = NonMaxSuppression(nms_boxes, nms_scores, most, iou, confidence)
    box_column = Constant<value_int = 2>()
    kept = Gather<axis = 1>(selected, box_column)
    scores = Gather(best_scores, kept)
    classes = Gather(best_classes, kept)
    kept_corners = Gather(corners, kept)
    xyxy = Constant<value_ints = [1, 0, 1, 0]>()
    ratio = Div(size, zoomed_size)
    ratio_float = Cast<to = 1>(ratio)
    ratios = Gather(ratio_float, xyxy)
    size_float = Cast<to = 1>(size)
    limits = Gather(size_float, xyxy)
    in_frame = Mul(kept_corners, ratios)
    not_beyond = Min(in_frame, limits)
    boxes = Max(not_beyond, f0)
"""


def _zoom(scale: Scale) -> str:
    """`Scale.zoom_for`."""
    if scale.zoom is None:
        return f"side = {_double(scale.frame_side)} zoom = Div(side, long)"
    if not scale.frame_size:
        return f"zoom = {_double(scale.zoom)}"
    return f"""
        stored_zoom = {_double(scale.zoom)}
        side = {_double(max(scale.frame_size))}
        trained_aspect = {_double(max(scale.frame_size) / min(scale.frame_size))}
        tolerance = {_double(SHAPE_TOLERANCE)}
        aspect = Div(long, short)
        relative = Div(aspect, trained_aspect)
        difference = Sub(relative, d1)
        distance = Abs(difference)
        same_view = LessOrEqual(distance, tolerance)
        resolution = Div(side, long)
        view_zoom = Mul(stored_zoom, resolution)
        zoom = Where(same_view, view_zoom, stored_zoom)
    """


def _double(value: float) -> str:
    return f"Constant<value = double {{{value:.17f}}}>()"


def with_scaling_and_nms(network: onnx.ModelProto, scale: Scale, classes: int, confidence: float) -> onnx.ModelProto:
    """Takes `image`, (height, width, 3) RGB uint8. Gives `boxes`, `scores` and `classes`, most confident first."""
    before = onnx.parser.parse_graph(
        f"before (uint8[height, width, 3] image) => () {{ {_CONSTANTS} {_zoom(scale)} {_RESIZE} {_PAD} }}"
    )
    after = onnx.parser.parse_graph(f"""after () => (float[n, 4] boxes, float[n] scores, int64[n] classes) {{
        class_end = Constant<value_ints = [{4 + classes}]>()
        confidence = Constant<value_floats = [{confidence:.9f}]>()
        {_SUPPRESS}
    }}""")
    inner = network.graph
    nodes, ends = [*before.node, *inner.node, *after.node], [inner.input[0], inner.output[0]]
    whole = onnx.ModelProto()
    whole.CopyFrom(network)
    whole.graph.CopyFrom(
        onnx.helper.make_graph(nodes, inner.name, before.input, after.output, inner.initializer, value_info=ends)
    )
    return whole


def bare_network(model: onnx.ModelProto) -> onnx.ModelProto:
    """Undoes `with_scaling_and_nms`, so that such a file can be run at any confidence and zoom."""
    facts = {entry.key: entry.value for entry in model.metadata_props}
    if "cad2real" not in facts or model.graph.input[0].name == _INPUT:
        return model
    network = onnx.utils.Extractor(model).extract_model([_INPUT], [_OUTPUT])
    onnx.helper.set_model_props(network, facts)
    return network
