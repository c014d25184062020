"""`Lanes`: a processor's vector, written like a NumPy array.

Arithmetic on `Lanes` emits LLVM code. So a formula that is written once for arrays, as in
`logarithm.py`, is also compiled into the kernel, where it works on a cache line at a time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from wx_training.stream.reading.native import LINE

_ELEMENTS = {
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
    "uint8": ir.IntType(8),
    "int16": ir.IntType(16),
    "int32": ir.IntType(32),
}


def _operator(for_floats: str | None, for_integers: str | None) -> Any:
    """Make a method that emits the instruction of one of these names."""

    def apply(self: "Lanes", other: Any) -> "Lanes":
        emit = getattr(self.builder, str(for_floats if self.is_float else for_integers))
        return Lanes(self.builder, emit(self.vector, self.like(other).vector))

    return apply


class Lanes:
    """Some numbers side by side. The other operand may be a Python number or an LLVM scalar."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder = builder
        self.vector = vector
        self.is_float = not isinstance(vector.type.element, ir.IntType)

    @classmethod
    def load(cls, builder: Any, address: Any, dtype: DTypeLike, count: int) -> "Lanes":
        """Load `count` numbers from an integer address, which need not be aligned."""
        pointer = builder.inttoptr(address, _vector_type(dtype, count).as_pointer())
        return cls(builder, builder.load(pointer, align=1))

    def store(self, address: Any, *, past_cache: bool = False) -> None:
        """Store the numbers at an integer address.

        `past_cache` is for a whole, aligned line, which the cache would first read from memory.
        """
        builder = self.builder
        pointer = builder.inttoptr(address, self.vector.type.as_pointer())
        store = builder.store(self.vector, pointer, align=LINE if past_cache else 1)
        if past_cache:
            store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    def like(self, value: Any) -> "Lanes":
        """As many lanes of this type, all with `value`, unless that is `Lanes` already."""
        if isinstance(value, Lanes):
            return value
        builder, vector_type = self.builder, self.vector.type
        if not isinstance(value, ir.Value):
            return Lanes(builder, vector_type([value] * vector_type.count))
        lane = ir.IntType(32)
        in_first_lane = builder.insert_element(vector_type(None), value, lane(0))
        all_from_first = ir.VectorType(lane, vector_type.count)(None)
        return Lanes(builder, builder.shuffle_vector(in_first_lane, in_first_lane, all_from_first))

    __add__ = __radd__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv", None)
    __and__ = _operator(None, "and_")
    __or__ = _operator(None, "or_")

    def __rsub__(self, other: Any) -> Any:
        return self.like(other) - self

    def __abs__(self) -> "Lanes":
        return self._call("fabs")

    def __lt__(self, other: Any) -> "Lanes":
        return self._compare("<", other)

    def __ge__(self, other: Any) -> "Lanes":
        return self._compare(">=", other)

    def equals(self, other: Any) -> "Lanes":
        """Which lanes are equal to those of `other`."""
        return self._compare("==", other)

    def is_nan(self) -> "Lanes":
        """Which lanes are NaN."""
        return Lanes(self.builder, self.builder.fcmp_unordered("uno", self.vector, self.vector))

    def rint(self) -> "Lanes":
        """The nearest whole numbers."""
        return self._call("rint")

    def view(self, dtype: DTypeLike) -> "Lanes":
        """The same bits as another type, of the same size."""
        vector_type = _vector_type(dtype, self.vector.type.count)
        return Lanes(self.builder, self.builder.bitcast(self.vector, vector_type))

    def astype(self, dtype: DTypeLike) -> "Lanes":
        """Convert integers to a type of float, or floats to the other type."""
        convert = self.builder.sitofp
        if self.is_float:
            convert = self.builder.fpext if np.dtype(dtype) == np.float64 else self.builder.fptrunc
        vector_type = _vector_type(dtype, self.vector.type.count)
        return Lanes(self.builder, convert(self.vector, vector_type))

    def below(self, high: "Lanes") -> "Lanes":
        """Integers of twice the width, with these as their low halves and `high` as the others."""
        count, width = self.vector.type.count, self.vector.type.element.width
        in_turns = [lane // 2 + lane % 2 * count for lane in range(2 * count)]
        order = ir.VectorType(ir.IntType(32), 2 * count)(in_turns)
        halves = self.builder.shuffle_vector(self.vector, high.vector, order)
        wider = ir.VectorType(ir.IntType(2 * width), count)
        return Lanes(self.builder, self.builder.bitcast(halves, wider))

    def _compare(self, relation: str, other: Any) -> "Lanes":
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Lanes(self.builder, emit(relation, self.vector, self.like(other).vector))

    def _call(self, name: str) -> "Lanes":
        vector_type = self.vector.type
        full_name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
        function_type = ir.FunctionType(vector_type, [vector_type])
        function = self.builder.module.declare_intrinsic(full_name, (), function_type)
        return Lanes(self.builder, self.builder.call(function, [self.vector]))


def where(condition: Lanes, chosen: Any, otherwise: Lanes) -> Lanes:
    """`numpy.where` for lanes."""
    builder = condition.builder
    vector = builder.select(condition.vector, otherwise.like(chosen).vector, otherwise.vector)
    return Lanes(builder, vector)


class LanesVariable:
    """`Lanes` that a branch or a loop of the emitted code may replace."""

    def __init__(self, builder: Any, dtype: DTypeLike, count: int) -> None:
        self._builder = builder
        with builder.goto_entry_block():
            self._place = builder.alloca(_vector_type(dtype, count))

    def get(self) -> Lanes:
        """What was set last."""
        return Lanes(self._builder, self._builder.load(self._place))

    def set(self, lanes: Lanes) -> None:
        """Replace the value."""
        self._builder.store(lanes.vector, self._place)


def _vector_type(dtype: DTypeLike, count: int) -> Any:
    return ir.VectorType(_ELEMENTS[np.dtype(dtype).name], count)
