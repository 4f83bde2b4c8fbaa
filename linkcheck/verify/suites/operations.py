"""The operations beside grouped quantization, both scale layouts, and special values."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, product

from linkcheck.mxfp8.enums import Activation, Direction, DType, Pass, ScaleLayout
from linkcheck.mxfp8.reference.fusions import Clamp
from linkcheck.verify.oracle.group import same, single, varying_both, varying_first
from linkcheck.verify.oracle.samples import Values
from linkcheck.verify.oracle.specs import GATED_ACTIVATIONS, Dequantize, Fusion, Gated, Quantize
from linkcheck.verify.suites.common import FP8_TYPES, SMALL_GROUPS, TYPE_PAIRS, WIDE_TYPES, Entry
from linkcheck.verify.suites.fusions import (
    CAST,
    CAST_DBIAS,
    DRELU_DBIAS,
    DSILU,
    EXACT_ACTIVATIONS,
    FUSIONS,
    fusions_for,
)

# Short blocks and partial tiles in both directions, and whole ones.
_MATRICES = tuple(
    single(*dims)
    for dims in ((1, 16), (31, 48), (33, 128), (65, 96), (128, 128), (257, 400), (384, 1024))
)
_SCALE = 37.3  # not a power of two, so that the order of multiplying and rounding shows


def single_tensor() -> Iterator[Entry]:
    directions = cycle(Direction)
    for group, fusion in product(_MATRICES, FUSIONS):
        yield Entry(Quantize(group=group, fusion=fusion, direction=next(directions)))
    for fusion, (dtype, fp8) in product(FUSIONS, TYPE_PAIRS):
        yield Entry(Quantize(group=single(161, 208), fusion=fusion, dtype=dtype, fp8=fp8))
    # The taller the members, the more threads share the sum of one column.
    for rows in (1025, 2049, 4097, 8193):
        yield Entry(Quantize(group=single(rows, 528), fusion=CAST_DBIAS))
    yield Entry(Quantize(group=varying_first([4224, 0, 128], 528), fusion=CAST_DBIAS))
    gradient_only = Fusion(Activation.IDENTITY, Pass.BACKWARD)
    yield Entry(Quantize(group=single(161, 208), fusion=gradient_only))


def dequantize() -> Iterator[Entry]:
    for group in (*_MATRICES, *SMALL_GROUPS):
        for direction, (dtype, fp8) in product(Direction.BOTH.parts, TYPE_PAIRS):
            yield Entry(Dequantize(group=group, dtype=dtype, fp8=fp8, direction=direction))
        yield Entry(Dequantize(group=group, direction=Direction.BOTH))


def gated() -> Iterator[Entry]:
    for activation, pass_ in product(GATED_ACTIVATIONS, Pass):
        spec = Gated(group=single(161, 2 * 160), activation=activation, pass_=pass_)
        for dtype, fp8 in TYPE_PAIRS:
            yield Entry(replace(spec, dtype=dtype, fp8=fp8))
            yield Entry(replace(spec, dtype=dtype, output=fp8, scale=_SCALE))
        for dtype in WIDE_TYPES:
            yield Entry(replace(spec, dtype=dtype, output=dtype))
        for direction in Direction.BOTH.parts:
            yield Entry(replace(spec, direction=direction))
        for rows, hidden in ((1, 32), (33, 96), (256, 256)):
            yield Entry(replace(spec, group=single(rows, 2 * hidden)))
            yield Entry(replace(spec, group=single(rows, 2 * hidden), output=DType.FP32))

    for pass_ in Pass:
        spec = Gated(group=single(161, 2 * 160), activation=Activation.RELU, pass_=pass_)
        for dtype, output in product(WIDE_TYPES, WIDE_TYPES):
            yield Entry(replace(spec, dtype=dtype, output=output, scale=_SCALE))
        for fp8 in FP8_TYPES:
            yield Entry(replace(spec, output=fp8))
            yield Entry(replace(spec, output=fp8, scale=3e6), note="saturating")
        spec = replace(spec, activation=Activation.CLAMPED_SILU, values=Values.WIDE)
        for clamp in (Clamp(), Clamp(limit=2.5, alpha=1.1, gate_offset=-0.375)):
            yield Entry(replace(spec, clamp=clamp))
            yield Entry(replace(spec, clamp=clamp, output=DType.FP32))


def swizzled() -> Iterator[Entry]:
    layout = ScaleLayout.SWIZZLED
    for group in (*_MATRICES, *SMALL_GROUPS):
        for direction in Direction:
            yield Entry(Quantize(group=group, direction=direction, layout=layout))
        for fusion in fusions_for(group, (DSILU, DRELU_DBIAS)):
            yield Entry(Quantize(group=group, fusion=fusion, dtype=DType.FP32, layout=layout))
        if group.mode.varies_width:
            yield Entry(Quantize(group=group, layout=layout, force_generic=True))
            yield Entry(Quantize(group=group, layout=layout, workspace=True))
        for direction in Direction.BOTH.parts:
            yield Entry(Dequantize(group=group, direction=direction, layout=layout))
    for (rows, hidden), pass_, direction in product(((33, 32), (300, 288)), Pass, Direction):
        group = single(rows, 2 * hidden)
        yield Entry(Gated(group=group, pass_=pass_, direction=direction, layout=layout))


def special_values() -> Iterator[Entry]:
    matrix, varying = single(256, 512), varying_both([(256, 256), (128, 512)])
    for values, (dtype, fp8) in product((Values.EXTREME, Values.EVERY_PATTERN), TYPE_PAIRS):
        cast = Quantize(group=matrix, fusion=CAST, dtype=dtype, fp8=fp8, values=values)
        yield Entry(replace(cast, direction=Direction.ROWWISE))
        for group in (matrix, same(2, 256, 256), varying_first([256, 256], 256), varying):
            yield Entry(replace(cast, group=group))

    fp8_types = cycle(FP8_TYPES)
    for fusion, dtype in product(FUSIONS[1:], WIDE_TYPES):
        # The order of a sum decides whether it overflows, so dbias gets no huge values.
        exact = fusion.activation in EXACT_ACTIVATIONS and not fusion.dbias
        values = Values.EXTREME if exact else Values.SPRINKLED
        spec = Quantize(
            group=matrix, fusion=fusion, dtype=dtype, fp8=next(fp8_types), values=values
        )
        yield Entry(spec)
        if not fusion.dbias:
            yield Entry(replace(spec, group=varying))

    for activation, pass_, dtype in product(GATED_ACTIVATIONS, Pass, WIDE_TYPES):
        values = Values.EXTREME if activation in EXACT_ACTIVATIONS else Values.SPRINKLED
        fp8 = next(fp8_types)
        gate = Gated(
            group=single(256, 1024), activation=activation, pass_=pass_, dtype=dtype, values=values
        )
        yield Entry(replace(gate, fp8=fp8))
        yield Entry(replace(gate, output=fp8, scale=_SCALE))
        yield Entry(replace(gate, output=dtype))

    for direction, (dtype, fp8) in product(Direction.BOTH.parts, TYPE_PAIRS):
        yield Entry(
            Dequantize(
                group=matrix, dtype=dtype, fp8=fp8, direction=direction, values=Values.EXTREME
            )
        )
