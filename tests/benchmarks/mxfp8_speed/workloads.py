"""Random inputs, our call on them through the C API, and the peers' calls on the same inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, cycle

import torch

from linkcheck.mxfp8.enums import Activation, Direction, DType, Pass, ScaleLayout, ShapeMode
from linkcheck.mxfp8.structs import GatedInput, Input, Options, Shape, Tensor

from . import formulas

SIDE = 16384
TYPES = {DType.FP32: torch.float32, DType.FP16: torch.float16, DType.BF16: torch.bfloat16}
BLOCKS = {"torch.compile": formulas.plain_blocks, "torchao to_mx": formulas.torchao_blocks}


@dataclass
class Workload:
    """`expected` and each peer return one list of outputs for each member."""

    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]
    ours: Callable
    expected: Callable
    peers: dict[str, Callable]
    exact: bool = True

    @property
    def least_bytes(self):
        return sum(tensor.nbytes for tensor in self.inputs + self.outputs)


def random(count, dtype=DType.BF16):
    return torch.randn(count, dtype=TYPES[dtype], device="cuda")


def poisoned(size):
    return torch.full((size,), 0xFF, dtype=torch.uint8, device="cuda")


def output_tensor(sizes, direction, layout=ScaleLayout.COMPACT):
    buffers = {}
    for part in direction.parts:
        name = part.name.lower()
        buffers[f"{name}_data"] = poisoned(sizes.data)
        buffers[f"{name}_scales"] = poisoned(getattr(sizes, f"{name}_scales"))
    pointers = {name: buffer.data_ptr() for name, buffer in buffers.items()}
    tensor = Tensor(dtype=DType.E4M3, direction=direction, layout=layout, **pointers)
    return tensor, list(buffers.values())


def describe(mode, members):
    """The shape of these (rows, cols) members, and the device arrays that it points to."""
    heights, widths = zip(*members, strict=True)
    offsets = [0, *accumulate(rows * cols for rows, cols in members)]
    arrays = [torch.tensor(values, device="cuda") for values in (heights, widths, offsets)]
    rows, cols = {
        ShapeMode.VARYING_LAST_DIM: (heights[0], sum(widths)),
        ShapeMode.VARYING_BOTH_DIMS: (1, offsets[-1]),
    }.get(mode, (sum(heights), widths[0]))
    names = ("member_rows", "member_cols", "offsets")
    pointers = {name: array.data_ptr() for name, array in zip(names, arrays, strict=True)}
    return Shape(mode=mode, members=len(members), rows=rows, cols=cols, **pointers), arrays


def over(members, inputs, function):
    """A call of `function` on each member that is not empty."""
    pieces = [tensor.split([rows * cols for rows, cols in members]) for tensor in inputs]
    views = [
        [piece.view(size) for piece in member]
        for size, *member in zip(members, *pieces, strict=True)
        if all(size)
    ]
    return lambda: [function(*member) for member in views]


def quantize(
    library,
    members=((SIDE, SIDE),),
    mode=ShapeMode.SINGLE,
    dtype=DType.BF16,
    activation=Activation.IDENTITY,
    pass_=Pass.FORWARD,
    direction=Direction.ROWWISE,
    layout=ScaleLayout.COMPACT,
    dbias=False,
):
    shape, arrays = describe(mode, members)
    sizes = library.get_sizes(shape)
    two_inputs = pass_ is Pass.BACKWARD and activation is not Activation.IDENTITY
    inputs = [random(sizes.data, dtype) for _ in range(1 + two_inputs)]
    x, grad = inputs[0].data_ptr(), inputs[-1].data_ptr()
    source = Input(dtype=dtype, activation=activation, pass_=pass_, x=x, grad=grad)
    tensor, outputs = output_tensor(sizes, direction, layout)
    extras = {}
    if dbias:
        arrays.append(poisoned(sizes.workspace))
        outputs.append(random(shape.members * shape.cols, dtype))
        options = Options(workspace=arrays[-1].data_ptr(), workspace_bytes=sizes.workspace)
        extras = {"dbias": outputs[-1].data_ptr(), "options": options}

    def ours(_keep_alive=(arrays, inputs, outputs)):
        library.quantize(shape, source, tensor, **extras)

    def formula(blocks, *member):
        y = formulas.fused(activation, pass_, *member)
        swizzled = layout is ScaleLayout.SWIZZLED
        return formulas.quantize(blocks, y, TYPES[dtype], direction, swizzled, dbias)

    peers = {}
    for name, blocks in BLOCKS.items():
        if blocks is formulas.torchao_blocks and (shape.cols % 32 or dtype is DType.FP16):
            continue  # to_mx refuses these
        function = partial(formula, blocks)
        if len(members) > 1:
            looped = torch.compile(function, dynamic=len(set(members)) > 1)
            peers[f"{name}, loop"] = over(members, inputs, looped)
            if dbias:
                continue
        # Where blocks do not depend on the members' bounds, a peer can ignore them.
        if not mode.varies_width or direction is Direction.ROWWISE:
            cols = SIDE if mode.varies_width else shape.cols
            whole = [(sizes.data // cols, cols)]
            peers[name] = over(whole, inputs, torch.compile(function, dynamic=False))
    expected = over(members, inputs, partial(formula, formulas.plain_blocks))
    exact = activation in (Activation.IDENTITY, Activation.RELU, Activation.SRELU)
    return Workload(inputs, outputs, ours, expected, peers, exact)


def small_cast(library, side):
    """Each call takes the next of enough inputs that none is still in the cache."""
    count = min(64, max(1, 2**27 // side**2))
    copies = [quantize(library, ((side, side),)) for _ in range(count)]
    first = copies[0]

    def in_turn(calls):
        turns = cycle(calls)
        return lambda: next(turns)()

    peers = {name: in_turn([copy.peers[name] for copy in copies]) for name in first.peers}
    ours = in_turn([copy.ours for copy in copies])
    return Workload(first.inputs, first.outputs, ours, first.expected, peers)


def swiglu(library, pass_):
    hidden = SIDE // 2
    inputs = [random(SIDE * SIDE).view(SIDE, SIDE)]
    if pass_ is Pass.BACKWARD:
        inputs.append(random(SIDE * hidden).view(SIDE, hidden))
    sizes = library.get_sizes(Shape(rows=SIDE, cols=hidden * len(inputs)))
    tensor, outputs = output_tensor(sizes, Direction.ROWWISE)
    source = GatedInput(
        dtype=DType.BF16,
        activation=Activation.SILU,
        pass_=pass_,
        rows=SIDE,
        hidden=hidden,
        x=inputs[0].data_ptr(),
        grad=inputs[-1].data_ptr(),
    )

    def formula(blocks, *operands):
        # Joining the halves last lets the compiler write each in place.
        halves = formulas.gated(Activation.SILU, *operands)
        results = [blocks(y.bfloat16(), Direction.ROWWISE) for y in halves]
        return [[torch.cat(parts, dim=1) for parts in zip(*results, strict=True)]]

    peers = {
        name: partial(torch.compile(partial(formula, blocks), dynamic=False), *inputs)
        for name, blocks in BLOCKS.items()
    }
    expected = partial(formula, formulas.plain_blocks, *inputs)
    ours = partial(library.gated_quantize, source, tensor)
    return Workload(inputs, outputs, ours, expected, peers, exact=False)


def dequantize(library):
    data, scales = formulas.plain_blocks(random(SIDE * SIDE).view(SIDE, SIDE), Direction.ROWWISE)
    output = random(SIDE * SIDE)
    tensor = Tensor(
        dtype=DType.E4M3, rowwise_data=data.data_ptr(), rowwise_scales=scales.data_ptr()
    )
    shape = Shape(rows=SIDE, cols=SIDE)
    compiled = torch.compile(formulas.dequantize, dynamic=False)
    return Workload(
        [data, scales],
        [output],
        partial(library.dequantize, shape, tensor, DType.BF16, output.data_ptr()),
        lambda: [formulas.dequantize(data, scales, torch.bfloat16)],
        {"torch.compile": lambda: [compiled(data, scales, torch.bfloat16)]},
    )
