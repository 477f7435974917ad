"""Matrix products whose every element is a vector of lanes, generated for fixed sizes.

Operands are aligned, C-ordered float32 arrays with the lane last. Sizes are known when the kernel
is compiled, so each product becomes tiles of accumulators that stay in registers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_FLAGS = ("contract",)  # fused multiply-adds, but no reordering and no assumption about NaN


def _tile_shape(rows: int) -> tuple[int, int]:
    """Enough accumulators to keep two multipliers busy, with operands, in 16 registers."""
    return (1, 10) if rows == 1 else (2, 5) if rows == 2 else (3, 4) if rows == 3 else (6, 2)


def _runs(length: int, most: int) -> Iterator[tuple[int, int, int]]:
    """(start, tile size, count) of the runs of nearly equal tiles that cover a length."""
    tiles = -(-length // most)
    size, larger = divmod(length, tiles)
    if larger:
        yield 0, size + 1, larger
    yield larger * (size + 1), size, tiles - larger


class _Product:
    """Emits out (rows, columns) = a (rows, depth) @ b (depth, columns)."""

    def __init__(self, builder: ir.IRBuilder, pointers: list[Any], sizes: list[int], form: str):
        self.builder = builder
        self.rows, self.depth, self.columns, lanes = sizes
        self.vector = ir.VectorType(ir.FloatType(), lanes)
        self.alignment = 4 * lanes
        out, a, b = (builder.bitcast(pointer, self.vector.as_pointer()) for pointer in pointers)
        # Each operand is (pointer, step between rows, step between columns).
        self.out = out, self.columns, 1
        self.a = (a, 1, self.rows) if "a.T" in form else (a, self.depth, 1)
        self.b = (b, 1, self.depth) if "b.T" in form else (b, self.columns, 1)
        self.combine = {"=": None, "+=": builder.fadd, "-=": builder.fsub}[form.split()[0]]

    def emit(self) -> None:
        if not self.rows:
            return
        most_rows, most_columns = _tile_shape(self.rows)
        for left, width, across in _runs(self.columns, most_columns):
            for top, height, down in _runs(self.rows, most_rows):
                with self._loop(left, width, across) as j, self._loop(top, height, down) as i:
                    self._tile(i, j, height, width)

    @contextmanager
    def _loop(self, start: int, step: int, count: int) -> Iterator[Any]:
        bounds = map(cgutils.intp_t, (start, start + step * count, step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield index

    def _address(self, operand: Any, row: Any, column: Any, down: int, across: int) -> Any:
        pointer, row_step, column_step = operand
        builder, number = self.builder, cgutils.intp_t
        corner = builder.add(
            builder.mul(row, number(row_step)), builder.mul(column, number(column_step))
        )
        offset = number(down * row_step + across * column_step)
        return builder.gep(builder.gep(pointer, [corner]), [offset])

    def _load(self, *place: Any) -> Any:
        return self.builder.load(self._address(*place), align=self.alignment)

    def _tile(self, i: Any, j: Any, height: int, width: int) -> None:
        builder = self.builder
        sums = {
            (row, column): cgutils.alloca_once_value(builder, self.vector(None))
            for row in range(height)
            for column in range(width)
        }
        with self._loop(0, 1, self.depth) as k:
            right = [self._load(self.b, k, j, 0, column) for column in range(width)]
            for row in range(height):
                left = self._load(self.a, i, k, row, 0)
                for column in range(width):
                    total = sums[row, column]
                    term = builder.fmul(left, right[column], flags=_FLAGS)
                    builder.store(builder.fadd(builder.load(total), term, flags=_FLAGS), total)
        for (row, column), total in sums.items():
            value = builder.load(total)
            if self.combine:
                value = self.combine(self._load(self.out, i, j, row, column), value, flags=_FLAGS)
            builder.store(value, self._address(self.out, i, j, row, column), align=self.alignment)


@intrinsic(prefer_literal=True)
def product(
    _: Any, out: Any, form: Any, a: Any, b: Any, rows: Any, depth: Any, columns: Any, lanes: Any
) -> Any:
    """`product(out, "+= a.T @ b", a, b, ...)`. The form has =, += or -=, and any transposes."""
    constants = form, rows, depth, columns, lanes
    if not all(isinstance(constant, types.Literal) for constant in constants):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        pointers = [
            context.make_array(signature.args[place])(context, builder, values[place]).data
            for place in (0, 2, 3)
        ]
        sizes = [size.literal_value for size in constants[1:]]
        _Product(builder, pointers, sizes, form.literal_value).emit()
        return context.get_dummy_value()

    return types.none(out, form, a, b, rows, depth, columns, lanes), generate
