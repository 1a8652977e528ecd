"""Registers, multipliers and adder trees, from which the core's pipelines are made."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import Module, Signal, Value, signed
from amaranth.lib.memory import Memory

from hardware.rtl.plan import ADDER_INPUTS, limb_count


class Term(NamedTuple):
    """value * 2^shift."""

    value: Value
    shift: int


def delay(m: Module, value: Any, name: str, cycles: int = 1, *, reset: bool = False) -> Any:
    """The value some cycles later. Only control needs a reset, which costs routing."""
    for _ in range(cycles):
        later = Signal(value.shape(), name=name, reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def read_only(m: Module, name: str, shape: Any, contents: Sequence[Any]) -> Any:
    """The read port of a new ROM, which answers a cycle later."""
    m.submodules[name] = memory = Memory(shape=shape, depth=max(len(contents), 2), init=contents)
    return memory.read_port()


def multiply(m: Module, a: Value, b: Value, multiplier_bits: int) -> list[Term]:
    """The partial products of two signed words, a cycle later. Each fits one hard multiplier."""
    return [
        Term(delay(m, left.value * right.value, "product"), left.shift + right.shift)
        for left in _limbs(a, multiplier_bits)
        for right in _limbs(b, multiplier_bits)
    ]


def _limbs(word: Value, multiplier_bits: int) -> list[Term]:
    size = multiplier_bits - 1
    top = (limb_count(len(word), multiplier_bits) - 1) * size
    lower = [Term(word[start : start + size], start) for start in range(0, top, size)]
    return [*lower, Term(word[top:].as_signed(), top)]


def add(m: Module, terms: Sequence[Term], bits: int) -> tuple[Value, int]:
    """The sum of the terms, which must fit in `bits` bits, and the cycles that it takes."""
    ordered = sorted(terms, key=lambda term: term.shift)  # like terms need the shortest adders
    sums = []
    for start in range(0, len(ordered), ADDER_INPUTS):
        first, *others = ordered[start : start + ADDER_INPUTS]
        total = sum((t.value.shift_left(t.shift - first.shift) for t in others), first.value)
        if len(total) > bits - first.shift:
            total = total[: max(bits - first.shift, 1)].as_signed()
        sums.append(Term(delay(m, total, "partial_sum"), first.shift))
    if len(sums) > 1:
        result, cycles = add(m, sums, bits)
        return result, cycles + 1
    result = Signal(signed(bits))
    m.d.comb += result.eq(sums[0].value.shift_left(sums[0].shift))
    return result, 1
