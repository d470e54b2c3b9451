"""Assembles the text of a function, one op at a time."""

import math
from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from operator import index
from typing import NamedTuple

import torch

_ELEMENT_TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
}


def element_type(dtype: torch.dtype) -> str:
    if dtype not in _ELEMENT_TYPES:
        raise TypeError(f"expected a tensor of a type that the compiler knows, got {dtype}")
    return _ELEMENT_TYPES[dtype]


class Type(NamedTuple):
    """A tensor's type. A size of None follows from the row count."""

    shape: tuple[int | None, ...]
    dtype: torch.dtype
    rows_each: int = 1
    """That size is the row count over this, rounded up."""

    def __str__(self) -> str:
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{element_type(self.dtype)}>"


def type_of(tensor: torch.Tensor, *, open_rows: bool = False) -> Type:
    """To ask for a size as an `index` makes `torch.compile` fix it."""
    sizes = [None if open_rows and i == 0 else index(size) for i, size in enumerate(tensor.shape)]
    return Type(tuple(sizes), tensor.dtype)


class Value(NamedTuple):
    name: str
    type: Type

    @property
    def rows(self) -> int | None:
        return self.type.shape[0]

    @property
    def width(self) -> int:
        width = self.type.shape[-1]
        assert width is not None
        return width

    @property
    def dtype(self) -> torch.dtype:
        return self.type.dtype

    def __str__(self) -> str:
        return self.name


def literal(value: float) -> str:
    """Enough digits for any f32, and always with the point that MLIR requires."""
    if not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {value}")
    return f"{value:.8e}"


def names(*values: Value) -> str:
    return ", ".join(value.name for value in values)


def types(*values: Value) -> str:
    return ", ".join(str(value.type) for value in values)


def typed(*values: Value) -> str:
    return f"{names(*values)} : {types(*values)}"


class Function:
    """A function in the making. Names are hints, which get a number if they are taken."""

    def __init__(self, name: str) -> None:
        self.held: dict[int, torch.Tensor] = {}
        """By position, the values of the arguments that are the same in every call."""
        self.shared: dict[Hashable, Value] = {}
        """Results that several parts of the function may ask for."""
        self.results: tuple[Value, ...] = ()
        self._name = name
        self.arguments: list[Value] = []
        self._aliases: dict[str, str] = {}
        self._lines: list[str] = []
        self._uses: Counter[str] = Counter()

    def argument(self, name: str, type: Type) -> Value:
        self.arguments.append(Value(self._unique(f"%{name}"), type))
        return self.arguments[-1]

    def hold(self, name: str, tensor: torch.Tensor) -> Value:
        """An argument whose value is always `tensor`."""
        self.held[len(self.arguments)] = tensor
        return self.argument(name, type_of(tensor))

    def alias(self, name: str, attribute: str) -> str:
        if attribute not in self._aliases:
            self._aliases[attribute] = self._unique(f"#{name}")
        return self._aliases[attribute]

    def emit_many(self, op: str, results: dict[str, Type]) -> dict[str, Value]:
        values = {name: Value(self._unique(f"%{name}"), type) for name, type in results.items()}
        self._lines.append(f"{names(*values.values())} = {op}")
        return values

    def emit(self, name: str, op: str, result: Type) -> Value:
        return self.emit_many(op, {name: result})[name]

    def scalar(self, name: str, op: str) -> str:
        """Emits an op whose result is no tensor, and returns that result's name."""
        result = self._unique(f"%{name}")
        self._lines.append(f"{result} = {op}")
        return result

    @cached_property
    def rows(self) -> str:
        """The row count, which some argument must have left open."""
        source = next(value for value in self.arguments if None in value.type.shape)
        zero = self.scalar("c0", "arith.constant 0 : index")
        return self.scalar("rows", f"tensor.dim {source}, {zero} : {source.type}")

    def text(self, *results: Value) -> str:
        self.results = results
        aliases = "".join(f"{name} = {attribute}\n" for attribute, name in self._aliases.items())
        arguments = ", ".join(f"{value}: {value.type}" for value in self.arguments)
        body = "\n".join([*self._lines, f"return {typed(*results)}"]).replace("\n", "\n  ")
        signature = f"@{self._name}({arguments}) -> ({types(*results)})"
        return f"{aliases}func.func {signature} {{\n  {body}\n}}\n"

    def _unique(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}_{self._uses[name]}"
