"""Matrix products in vector registers: a panel of HEIGHT queries by a block of stored points.

Both are float32 arrays of 32-bit cells, [column, query] and [column, BLOCK], though a cell may
hold smaller integers. Each value that is loaded serves many pairs. Only the height depends on the
CPU, so an index can be built on one machine and searched on another.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen

from knnspark.core.cells.parts import slices
from knnspark.core.compiled import inline
from knnspark.core.lanes import call, operation, repeated


class Shape(NamedTuple):
    height: int  # as many queries as leave a few registers free for the operands
    bits: int = 0  # in one register, if the CPU has the two instructions below
    shorts: str = ""  # multiplies int16 by int16, and adds each pair of products
    bytes: str = ""  # the same for uint8 by int8


SHAPES = {
    "+avx512bw": Shape(12, 512, "avx512.pmaddw.d.512", "avx512.pmaddubs.w.512"),
    "+avx2": Shape(4, 256, "avx2.pmadd.wd", "avx2.pmadd.ub.sw"),
    "+ssse3": Shape(2, 128, "sse2.pmadd.wd", "ssse3.pmadd.ub.sw.128"),
    "+neon": Shape(4),
}


def _shape_for_this_cpu() -> Shape:
    asked = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if asked is None else asked).split(",")
    return next((shape for name, shape in SHAPES.items() if name in features), Shape(2))


SHAPE = _shape_for_this_cpu()
HEIGHT = SHAPE.height
BLOCK = 16

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), BLOCK)
_INTS, _SHORTS, _BYTES = (ir.VectorType(ir.IntType(n), 32 * BLOCK // n) for n in (32, 16, 8))


def in_blocks(rows: np.ndarray, size: int = BLOCK, order: np.ndarray | None = None) -> np.ndarray:
    """Rows as [block, column, row]. The last row is repeated to fill its block."""
    order = np.arange(len(rows)) if order is None else order
    padded = np.concatenate([order, np.full(-len(order) % size, order[-1])]).reshape(-1, size)
    blocks = np.empty((len(padded), rows.shape[1], size), rows.dtype)
    for part in slices(len(blocks), 2**16 // blocks[0].size):
        blocks[part] = rows.take(padded[part], axis=0).transpose(0, 2, 1)
    return blocks


def empty_panel(width: int) -> np.ndarray:
    return np.zeros((width, HEIGHT), np.float32)


@inline
def put_row(panel: np.ndarray, i: int, row: np.ndarray) -> None:
    for j in range(len(row)):
        panel[j, np.uint64(i)] = row[j]


@operation(types.void, None, types.intp, None, None, types.intp)
def store_products(builder: Any, out: Any, stride: Any, panel: Any, block: Any, width: Any) -> Any:
    """Multiply a panel by a block in float32. Rows of `out` are `stride` cells apart."""

    def add_product(total: Any, points: Any, query: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{BLOCK}f32", _FLOATS, points, query, total)

    totals = _accumulate(builder, add_product, [_FLOATS(None)] * HEIGHT, panel, block, 0, width)
    for i, total in enumerate(totals):
        builder.store(total, _row_at(builder, out, stride, i), align=4)


@operation(types.void, None, types.intp, None, None, types.intp)
def store_half_squares(
    builder: Any, out: Any, stride: Any, panel: Any, block: Any, width: Any
) -> Any:
    """Half the squared distances between codes: a half square, a scale, then pairs of int16."""

    def add_product(total: Any, points: Any, query: Any) -> Any:
        return builder.add(total, _pair_products(builder, _SHORTS, points, query))

    totals = _accumulate(builder, add_product, [_INTS(None)] * HEIGHT, panel, block, 2, width)
    square, scale = (_across(builder, block, width.type(j)) for j in (0, 1))
    for i, total in enumerate(totals):
        own_square, own_scale = (_down(builder, panel, width.type(j), i) for j in (0, 1))
        product = builder.fmul(builder.fmul(builder.sitofp(total, _FLOATS), scale), own_scale)
        half_square = builder.fsub(builder.fadd(square, own_square), product)
        builder.store(half_square, _row_at(builder, out, stride, i), align=4)


@operation(types.void, None, types.intp, None, None, types.intp, None)
def store_near_masks(
    builder: Any, out: Any, stride: Any, panel: Any, block: Any, width: Any, limits: Any
) -> Any:
    """For each query, a bit for each of 2 * BLOCK sketches whose sum is within the query's limit.

    A sum is a uint16 from either side, and then the products of their bytes. It may wrap around.
    """

    def add_product(total: Any, points: Any, query: Any) -> Any:
        return builder.add(total, _pair_products(builder, _BYTES, points, query))

    def shorts(cells: Any) -> Any:
        return builder.bitcast(cells, _SHORTS)

    first = width.type(0)
    theirs = shorts(_across(builder, block, first))
    starts = [builder.add(theirs, shorts(_down(builder, panel, first, i))) for i in range(HEIGHT)]
    for i, total in enumerate(_accumulate(builder, add_product, starts, panel, block, 1, width)):
        near = builder.icmp_unsigned("<=", total, shorts(_down(builder, limits, first, i)))
        place = builder.gep(out, [builder.mul(stride, stride.type(i))])
        builder.store(builder.bitcast(near, _INT), place)


@operation(types.int32, None, None, types.intp)
def inner_product(builder: Any, a: Any, b: Any, rows: Any) -> Any:
    """Of two runs of rows * BLOCK cells that hold pairs of int16."""
    total = cgutils.alloca_once_value(builder, _INTS(None))
    with _rolled_loop(builder, rows.type(0), rows) as j:
        products = _pair_products(builder, _SHORTS, _across(builder, a, j), _across(builder, b, j))
        builder.store(builder.add(builder.load(total), products), total)
    return call(builder, f"llvm.vector.reduce.add.v{BLOCK}i32", _INT, builder.load(total))


@operation(types.int64, None, types.intp, types.float32)
def below(builder: Any, values: Any, offset: Any, limit: Any) -> Any:
    """A bit for each of the BLOCK values from `offset` that is no more than the limit."""
    row = builder.load(_row_at(builder, values, offset, 1), align=4)
    within = builder.fcmp_ordered("<=", row, repeated(builder, limit, BLOCK))
    return builder.zext(builder.bitcast(within, ir.IntType(BLOCK)), ir.IntType(64))


def _accumulate(
    builder: Any,
    add_product: Callable[..., Any],
    starts: list[Any],
    panel: Any,
    block: Any,
    first: int,
    end: Any,
) -> list[Any]:
    totals = [cgutils.alloca_once_value(builder, start) for start in starts]
    with _rolled_loop(builder, end.type(first), end) as j:
        points = _across(builder, block, j)
        for i, total in enumerate(totals):
            query = _down(builder, panel, j, i)
            builder.store(add_product(builder.load(total), points, query), total)
    return [builder.load(total) for total in totals]


@contextmanager
def _rolled_loop(builder: Any, start: Any, end: Any) -> Iterator[Any]:
    """A loop of at least one turn. It is marked hot and never unrolled, or the tile would spill."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(start.type)
    yield index
    following = builder.add(index, start.type(1))
    index.add_incoming(start, before)
    index.add_incoming(following, builder.block)
    repeat = builder.cbranch(builder.icmp_signed("<", following, end), body, after)
    repeat.set_weights([1000, 1])
    hints = builder.module.add_metadata([builder.module.get_unique_name("loop")])
    hints.operands = (hints, builder.module.add_metadata(["llvm.loop.unroll.disable"]))
    repeat.set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def _pair_products(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """Multiply integers, and add each pair of products. The bytes of `a` are unsigned."""
    a, b = builder.bitcast(a, kind), builder.bitcast(b, kind)
    wider = ir.IntType(2 * kind.element.width)
    if not SHAPE.bits:
        widened = ir.VectorType(wider, kind.count)
        extend = builder.zext if kind == _BYTES else builder.sext
        products = builder.mul(extend(a, widened), builder.sext(b, widened))
        return builder.add(*(_pick(builder, range(odd, kind.count, 2), products) for odd in (0, 1)))

    # LLVM does not reliably find these instructions by itself.
    name = f"llvm.x86.{SHAPE.bytes if kind == _BYTES else SHAPE.shorts}"
    step = SHAPE.bits // kind.element.width
    parts = [
        call(
            builder,
            name,
            ir.VectorType(wider, step // 2),
            *(_pick(builder, lanes, x) for x in (a, b)),
        )
        for lanes in (range(at, at + step) for at in range(0, kind.count, step))
    ]
    while len(parts) > 1:
        first, second, *rest = parts
        parts = [*rest, _pick(builder, range(2 * first.type.count), first, second)]
    return parts[0]


def _across(builder: Any, block: Any, j: Any) -> Any:
    """The cells block[j]."""
    return builder.load(_row_at(builder, block, j, BLOCK), align=4)


def _down(builder: Any, panel: Any, j: Any, i: int) -> Any:
    """The cell panel[j, i], in every lane."""
    column = builder.gep(panel, [builder.mul(j, j.type(HEIGHT))])
    return repeated(builder, builder.load(builder.gep(column, [_INT(i)])), BLOCK)


def _row_at(builder: Any, data: Any, count: Any, size: int) -> Any:
    offset = builder.mul(count, count.type(size))
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _pick(builder: Any, lanes: range, vector: Any, following: Any = None) -> Any:
    chosen = ir.VectorType(_INT, len(lanes))(list(lanes))
    return builder.shuffle_vector(vector, following or vector, chosen)
