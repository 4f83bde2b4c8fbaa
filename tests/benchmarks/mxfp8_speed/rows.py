"""What is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from linkcheck.mxfp8.enums import Activation, Direction, DType, Pass, ScaleLayout, ShapeMode

from .workloads import SIDE, dequantize, quantize, small_cast, swiglu


@dataclass(frozen=True)
class Row:
    name: str
    workload: Callable
    is_charted: bool = True


def uneven(count):
    """Multiples of 128 that add up to SIDE."""
    shares = {8: [4, 28, 9, 23, 16, 1, 31, 16], 64: [1, 3, 2, 1, 4, 1, 1, 3] * 8}[count]
    return [128 * share for share in shares]


def group_members(mode, count):
    if mode is ShapeMode.SAME_BOTH_DIMS:
        return [(SIDE // count, SIDE)] * count
    if mode is ShapeMode.VARYING_FIRST_DIM:
        return [(size, SIDE) for size in uneven(count)]
    if mode is ShapeMode.VARYING_LAST_DIM:
        return [(SIDE, size) for size in uneven(count)]
    return [(size << i % 4, SIDE >> i % 4) for i, size in enumerate(uneven(count))]


def _quantize(name, is_charted=True, **settings):
    return Row(name, partial(quantize, **settings), is_charted)


def all_rows():
    backward = {"pass_": Pass.BACKWARD}
    yield _quantize("cast rowwise")
    yield _quantize("cast rowwise, swizzled", layout=ScaleLayout.SWIZZLED)
    yield _quantize("cast colwise", direction=Direction.COLWISE)
    yield _quantize("cast both", direction=Direction.BOTH)
    yield _quantize(
        "cast both, swizzled",
        is_charted=False,
        direction=Direction.BOTH,
        layout=ScaleLayout.SWIZZLED,
    )
    for activation in list(Activation)[1:6]:
        name = activation.name.lower()
        yield _quantize(name, activation=activation)
        yield _quantize(f"d{name}", activation=activation, **backward)
    for pass_ in Pass:
        yield Row(f"swiglu {pass_.name.lower()}", partial(swiglu, pass_=pass_))
    yield Row("dequantize", dequantize)
    yield _quantize("cast + dbias", dbias=True, **backward)
    yield _quantize("dgelu + dbias", activation=Activation.GELU, dbias=True, **backward)
    for direction in (Direction.ROWWISE, Direction.BOTH):
        for mode in list(ShapeMode)[1:]:
            for count in (8, 64):
                name = f"group {mode.name.lower()} x{count} {direction.name.lower()}"
                members = group_members(mode, count)
                yield _quantize(name, mode=mode, members=members, direction=direction)
    yield _quantize("cast rowwise, 16384x16400", members=[(SIDE, SIDE + 16)])

    for dtype in (DType.FP32, DType.FP16):
        for direction in (Direction.ROWWISE, Direction.BOTH):
            name = f"{dtype.name.lower()} cast {direction.name.lower()}"
            yield _quantize(name, is_charted=False, dtype=dtype, direction=direction)
    yield _quantize("gelu both", False, activation=Activation.GELU, direction=Direction.BOTH)
    mode = ShapeMode.VARYING_FIRST_DIM
    experts = {"mode": mode, "members": group_members(mode, 64)}
    yield _quantize("group x64 + dbias", False, dbias=True, **experts, **backward)
    tokens = [256, 0, 96, 48, 0, 32, 24, 0, 16, 12, 8, 0, 8, 4, 4, 0, 2, 1, 1, 0] + [0] * 44
    yield _quantize(
        "skewed experts, 13 of 64 busy, both",
        is_charted=False,
        mode=ShapeMode.VARYING_FIRST_DIM,
        members=[(128 * count, 4096) for count in tokens],
        direction=Direction.BOTH,
    )
    for side in (256, 512, 1024, 2048, 4096, 8192):
        yield Row(f"sweep {side}x{side}", partial(small_cast, side=side), is_charted=False)
