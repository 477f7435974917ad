"""Moves one row of each network's data into that network's lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _shuffle(builder: ir.IRBuilder, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _transposed(builder: ir.IRBuilder, vectors: list[Any]) -> list[Any]:
    """Interleaving the two halves of the list, log2(n) times over, transposes n vectors of n."""
    lanes, half = len(vectors), len(vectors) // 2
    zipped = [place for index in range(lanes) for place in (index, index + lanes)]
    for _ in range(lanes.bit_length() - 1):
        vectors = [
            _shuffle(builder, first, second, picks)
            for first, second in zip(vectors[:half], vectors[half:], strict=True)
            for picks in (zipped[:lanes], zipped[lanes:])
        ]
    return vectors


@intrinsic(prefer_literal=True)
def gather(_: Any, out: Any, tables: Any, rows: Any, count: Any) -> Any:
    """out[i, lane] = tables[lane][rows[lane], i], for the `count` columns of the tables."""
    if not isinstance(count, types.Literal):
        return None
    lanes, columns, index = len(tables), count.literal_value, cgutils.intp_t

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        def data(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value).data

        def vector_at(pointer: Any, offset: Any, size: int) -> Any:
            kind = ir.VectorType(ir.FloatType(), size).as_pointer()
            return builder.bitcast(builder.gep(pointer, [offset]), kind)

        target, sources = data(out, values[0]), []
        for lane, table in enumerate(cgutils.unpack_tuple(builder, values[1])):
            row = builder.load(builder.gep(data(rows, values[2]), [index(lane)]))
            start = builder.mul(builder.sext(row, index), index(columns))
            sources.append(builder.gep(data(tables[lane], table), [start]))

        def move(first: Any, size: int) -> None:
            loaded = [builder.load(vector_at(row, first, size), align=4) for row in sources]
            widened = [min(place, size - 1) for place in range(lanes)]
            vectors = [_shuffle(builder, vector, vector, widened) for vector in loaded]
            for place, vector in enumerate(_transposed(builder, vectors)[:size]):
                offset = builder.mul(builder.add(first, index(place)), index(lanes))
                builder.store(vector, vector_at(target, offset, lanes), align=4 * lanes)

        whole = columns - columns % lanes
        with cgutils.for_range_slice(builder, index(0), index(whole), index(lanes)) as (first, _):
            move(first, lanes)
        if columns > whole:
            move(index(whole), columns - whole)
        return context.get_dummy_value()

    return types.none(out, tables, rows, count), generate
