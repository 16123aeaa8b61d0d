"""A tile of 32-bit cells that lives in vector registers: HEIGHT rows by BLOCK columns.

A kernel pairs HEIGHT queries with a block of BLOCK stored points, so that each value it loads
serves many pairs. Only the height depends on the CPU, so an index can be built on one machine and
searched on another.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import models, register_model

from knnspark.core.compiled import inline, kernel
from knnspark.core.lanes import call, operation, repeated


class Shape(NamedTuple):
    height: int  # as many rows as leave a few registers free for the operands
    lanes: int = 0  # the cells in one register
    pair_products: str = ""  # the instruction that multiplies pairs of int16 and adds each pair


SHAPES = {
    "+avx512bw": Shape(12, 16, "llvm.x86.avx512.pmaddw.d.512"),
    "+avx2": Shape(4, 8, "llvm.x86.avx2.pmadd.wd"),
    "+sse2": Shape(2, 4, "llvm.x86.sse2.pmadd.wd"),
    "+neon": Shape(4),
}


def _shape_for_this_cpu() -> Shape:
    asked = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if asked is None else asked).split(",")
    return next((shape for name, shape in SHAPES.items() if name in features), Shape(2))


SHAPE = _shape_for_this_cpu()
HEIGHT = SHAPE.height
BLOCK = 16
# The first cells of a code, which `store_half_squares` reads.
HALF_SQUARE, SCALE, TAILS = range(3)

_SHORT = ir.IntType(16)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, BLOCK)
_ROW = ir.VectorType(ir.FloatType(), BLOCK)
_TILE = ir.ArrayType(_ROW, HEIGHT)


class _TileType(types.Type):
    pass


tile = _TileType("tile")
register_model(_TileType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _TILE))


def in_blocks(rows: np.ndarray, size: int = BLOCK, order: np.ndarray | None = None) -> np.ndarray:
    """Float32 rows as [block, column, row]. The last row is repeated to fill its block."""
    order = np.arange(len(rows)) if order is None else order
    blocks = np.empty((-(-len(order) // size), rows.shape[1], size), np.float32)
    _transpose(np.ascontiguousarray(rows, np.float32), order, blocks)
    return blocks


@kernel
def _transpose(rows: np.ndarray, order: np.ndarray, blocks: np.ndarray) -> None:
    size = blocks.shape[2]
    for i in range(len(blocks) * size):
        row, block = rows[order[min(i, len(order) - 1)]], blocks[i // size]
        lane = np.uint64(i % size)
        for j in range(len(row)):
            block[j, lane] = row[j]


def empty_panel(width: int) -> np.ndarray:
    """Room for the rows of one tile, as [column, row]."""
    return np.zeros((width, HEIGHT), np.float32)


@inline
def put_row(panel: np.ndarray, i: int, row: np.ndarray) -> None:
    for j in range(len(row)):
        panel[j, np.uint64(i)] = row[j]


@operation(tile)
def zeros(builder: Any) -> Any:
    return _TILE(None)


@operation(types.void, None, types.intp, None, None, types.intp)
def store_products(builder: Any, out: Any, stride: Any, panel: Any, block: Any, width: Any) -> Any:
    """Multiply a panel by a block in float32. Rows of `out` are `stride` cells apart."""

    def multiply_add(total: Any, a: Any, b: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{BLOCK}f32", _ROW, a, b, total)

    totals = _accumulate(builder, multiply_add, _TILE(None), panel, block, width.type(0), width)
    for i in range(HEIGHT):
        builder.store(builder.extract_value(totals, i), _row_at(builder, out, stride, i), align=4)


@operation(tile, tile, None, None, types.intp, types.intp)
def add_products(builder: Any, totals: Any, panel: Any, block: Any, start: Any, end: Any) -> Any:
    """Add to int32 totals the inner products of cells start:end, which hold two int16 each."""
    multiply = _native_pair_products if SHAPE.pair_products else _portable_pair_products

    def multiply_add(total: Any, *rows: Any) -> Any:
        pairs = [builder.bitcast(row, ir.VectorType(_SHORT, 2 * BLOCK)) for row in rows]
        total = builder.add(builder.bitcast(total, _INTS), multiply(builder, *pairs))
        return builder.bitcast(total, _ROW)

    return _accumulate(builder, multiply_add, totals, panel, block, start, end)


@operation(types.boolean, None, types.intp, tile, None, None, types.intp, None)
def store_half_squares(
    builder: Any,
    out: Any,
    stride: Any,
    totals: Any,
    panel: Any,
    block: Any,
    stage: Any,
    limits: Any,
) -> Any:
    """Turn the products of codes so far into lower bounds on half their squared distances.

    At best, what is left of two codes is parallel. Says whether any bound is below its row's limit.
    """
    fields = [stage.type(HALF_SQUARE), stage.type(SCALE), builder.add(stage, stage.type(TAILS))]
    square, scale, tail = (_across(builder, block, field) for field in fields)
    add, subtract, multiply = (
        partial(emit, flags=["contract"]) for emit in (builder.fadd, builder.fsub, builder.fmul)
    )
    signs = _INTS(None)
    for i in range(HEIGHT):
        own_square, own_scale, own_tail = (_down(builder, panel, field, i) for field in fields)
        products = builder.sitofp(builder.bitcast(builder.extract_value(totals, i), _INTS), _ROW)
        bounds = subtract(add(square, own_square), multiply(tail, own_tail))
        bounds = subtract(bounds, multiply(multiply(products, scale), own_scale))
        builder.store(bounds, _row_at(builder, out, stride, i), align=4)
        excess = builder.fsub(bounds, _down(builder, limits, stage.type(0), i))
        signs = builder.or_(signs, builder.bitcast(excess, _INTS))
    return builder.icmp_unsigned(
        "!=", _mask(builder, builder.icmp_signed("<", signs, _INTS(None))), stage.type(0)
    )


@operation(types.int64, None, types.intp, types.float32)
def below(builder: Any, values: Any, offset: Any, limit: Any) -> Any:
    """A bit for each of the BLOCK values from `offset` that is no more than the limit."""
    row = builder.load(_row_at(builder, values, offset, 1), align=4)
    return _mask(builder, builder.fcmp_ordered("<=", row, repeated(builder, limit, BLOCK)))


def _accumulate(
    builder: Any,
    multiply_add: Callable[..., Any],
    totals: Any,
    panel: Any,
    block: Any,
    start: Any,
    end: Any,
) -> Any:
    running = cgutils.alloca_once_value(builder, totals)
    with _rolled_loop(builder, start, end) as j:
        totals, points = builder.load(running), _across(builder, block, j)
        for i in range(HEIGHT):
            row = multiply_add(
                builder.extract_value(totals, i), _down(builder, panel, j, i), points
            )
            totals = builder.insert_value(totals, row, i)
        builder.store(totals, running)
    return builder.load(running)


@contextmanager
def _rolled_loop(builder: Any, start: Any, end: Any) -> Iterator[Any]:
    """A loop of at least one turn. LLVM must not unroll it, or the tile spills out of registers."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(start.type)
    yield index
    following = builder.add(index, start.type(1))
    index.add_incoming(start, before)
    index.add_incoming(following, builder.block)
    repeat = builder.cbranch(builder.icmp_signed("<", following, end), body, after)
    hints = builder.module.add_metadata([builder.module.get_unique_name("loop")])
    hints.operands = (hints, builder.module.add_metadata(["llvm.loop.unroll.disable"]))
    repeat.set_metadata("llvm.loop", hints)
    builder.position_at_end(after)


def _portable_pair_products(builder: Any, a: Any, b: Any) -> Any:
    products = builder.mul(*(builder.sext(x, ir.VectorType(_INT, 2 * BLOCK)) for x in (a, b)))
    return builder.add(*(_pick(builder, range(odd, 2 * BLOCK, 2), products) for odd in (0, 1)))


def _native_pair_products(builder: Any, a: Any, b: Any) -> Any:
    """Older versions of LLVM don't find the instruction by themselves."""
    step = 2 * SHAPE.lanes
    kind = ir.VectorType(_INT, SHAPE.lanes)
    parts = [
        call(builder, SHAPE.pair_products, kind, *(_pick(builder, lanes, x) for x in (a, b)))
        for lanes in (range(at, at + step) for at in range(0, 2 * BLOCK, step))
    ]
    while len(parts) > 1:
        first, second, *rest = parts
        parts = [*rest, _pick(builder, range(2 * first.type.count), first, second)]
    return parts[0]


def _across(builder: Any, block: Any, j: Any) -> Any:
    """The cells block[j]: one for each stored point."""
    return builder.load(_row_at(builder, block, j, BLOCK), align=4)


def _down(builder: Any, panel: Any, j: Any, i: int) -> Any:
    """The cell panel[j, i] of one query, in every lane."""
    column = builder.gep(panel, [builder.mul(j, j.type(HEIGHT))])
    return repeated(builder, builder.load(builder.gep(column, [_INT(i)])), BLOCK)


def _row_at(builder: Any, data: Any, count: Any, size: int) -> Any:
    offset = builder.mul(count, count.type(size))
    return builder.bitcast(builder.gep(data, [offset]), _ROW.as_pointer())


def _pick(builder: Any, lanes: range, vector: Any, following: Any = None) -> Any:
    chosen = ir.VectorType(_INT, len(lanes))(list(lanes))
    return builder.shuffle_vector(vector, following or vector, chosen)


def _mask(builder: Any, conditions: Any) -> Any:
    return builder.zext(builder.bitcast(conditions, ir.IntType(BLOCK)), ir.IntType(64))
