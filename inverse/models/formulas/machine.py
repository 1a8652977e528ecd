"""A stack machine whose every value is a vector, so that each instruction is one SIMD loop.

The vector runs over a block of (point, row) pairs: many rows of one point, or all the rows of many.
"""

import math
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from metaheuristics.compiled import simd
from metaheuristics.compiled.arrays import Floats, Integers
from metaheuristics.compiled.kernels import in_place

BLOCK = 256  # the whole stack stays in the fastest cache
REGISTER = 8  # numbers; loops of whole registers have no slow remainder


class Op(IntEnum):
    # These push a value, or pop an output. Their operand says which.
    PARAMETER = auto()
    COLUMN = auto()
    CONSTANT = auto()
    OUTPUT = auto()
    # These replace the top three values, or two, with one.
    WHERE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MIN = auto()
    MAX = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    ATAN2 = auto()
    # These replace the top value.
    NEGATE = auto()
    SQUARE = auto()
    CUBE = auto()
    EXP = auto()
    SQRT = auto()
    ABS = auto()
    TANH = auto()
    LOG = auto()
    LOG10 = auto()
    LOG1P = auto()
    EXPM1 = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    SINH = auto()
    COSH = auto()
    ERF = auto()
    ERFC = auto()


class Program(NamedTuple):
    code: Integers  # (instructions, 2): operation and operand
    constants: Floats
    columns: Floats  # (inputs, rows), padded to a multiple of REGISTER rows
    rows: int
    outputs: int
    depth: int  # of the stack


class Block(NamedTuple):
    first: int  # point
    points: int
    start: int  # row
    rows: int


@intrinsic
def _scratch(typing_context: Any, count: Any) -> Any:
    """Room for `count` numbers until the calling kernel returns, far quicker than an array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = builder.alloca(context.get_value_type(types.float64), arguments[0])
        room.align = 64
        return room

    return types.CPointer(types.float64)(types.intp), generate


@in_place
def execute(program: Program, points: Floats, outputs: Floats) -> None:
    """Fill outputs (n, rows × outputs) for points (n, d)."""
    padded = program.columns.shape[1]
    together, stack = max(1, BLOCK // padded), _scratch(program.depth * BLOCK)
    for first in range(0, len(points), together):
        for start in range(0, padded, BLOCK):
            block = Block(
                first, min(together, len(points) - first), start, min(BLOCK, padded - start)
            )
            _execute_block(program, block, stack, points, outputs)


@in_place(inline=True)
def _execute_block(
    program: Program, block: Block, stack: Any, points: Floats, outputs: Floats
) -> None:
    first, count, start, length = block
    code, columns, size, top = program.code, program.columns, count * length, -BLOCK
    for step in range(len(code)):
        op, operand = code[step, 0], code[step, 1]
        top += BLOCK * (op < Op.OUTPUT)
        if op == Op.PARAMETER:
            for k in range(count):
                value = points[first + k, operand]
                for i in range(length):
                    stack[top + k * length + i] = value
        elif op == Op.COLUMN:
            for k in range(count):
                for i in range(length):
                    stack[top + k * length + i] = columns[operand, np.uint64(start + i)]
        elif op == Op.CONSTANT:
            value = program.constants[operand]
            for i in range(size):
                stack[top + i] = value
        elif op == Op.OUTPUT:
            for k in range(count):
                for i in range(min(length, program.rows - start)):
                    place = np.uint64((start + i) * program.outputs + operand)
                    outputs[first + k, place] = stack[top + k * length + i]
            top -= BLOCK
        elif op == Op.WHERE:
            top -= 2 * BLOCK
            for i in range(top, top + size):
                chosen = stack[i + BLOCK] if stack[i] != 0.0 else stack[i + 2 * BLOCK]
                stack[i] = math.nan if math.isnan(stack[i]) else chosen
        elif op < Op.NEGATE:
            top -= BLOCK
            _binary(op, stack, range(top, top + size))
        else:
            _unary(op, stack, range(top, top + size))


@in_place(inline=True)
def _binary(op: int, stack: Any, places: range) -> None:
    if op == Op.ADD:
        for i in places:
            stack[i] += stack[i + BLOCK]
    elif op == Op.SUBTRACT:
        for i in places:
            stack[i] -= stack[i + BLOCK]
    elif op == Op.MULTIPLY:
        for i in places:
            stack[i] *= stack[i + BLOCK]
    elif op == Op.DIVIDE:
        for i in places:
            stack[i] /= stack[i + BLOCK]
    else:
        for i in places:
            stack[i] = _of_two(op, stack[i], stack[i + BLOCK])


@in_place(inline=True)
def _unary(op: int, stack: Any, places: range) -> None:
    if op == Op.NEGATE:
        for i in places:
            stack[i] = -stack[i]
    elif op == Op.SQUARE:
        for i in places:
            stack[i] *= stack[i]
    elif op == Op.CUBE:
        for i in places:
            stack[i] *= stack[i] * stack[i]
    elif op == Op.EXP:
        for i in places:
            stack[i] = simd.exp(stack[i])
    elif op == Op.SQRT:
        for i in places:
            stack[i] = math.sqrt(stack[i])
    elif op == Op.TANH:
        for i in places:
            stack[i] = simd.tanh(stack[i])
    else:
        for i in places:
            stack[i] = _of_one(op, stack[i])


@in_place
def _of_two(op: int, a: float, b: float) -> float:
    if math.isnan(a) or math.isnan(b):
        return math.nan
    if op == Op.POWER:
        return math.pow(a, b)
    if op == Op.MIN:
        return min(a, b)
    if op == Op.MAX:
        return max(a, b)
    if op == Op.ATAN2:
        return math.atan2(a, b)
    return 1.0 if (a < b and op != Op.EQUAL) or (a == b and op != Op.LESS) else 0.0


@in_place
def _of_one(op: int, x: float) -> float:
    match op:
        case Op.ABS:
            return abs(x)
        case Op.LOG:
            return math.log(x)
        case Op.LOG10:
            return math.log10(x)
        case Op.LOG1P:
            return math.log1p(x)
        case Op.EXPM1:
            return math.expm1(x)
        case Op.SIN:
            return math.sin(x)
        case Op.COS:
            return math.cos(x)
        case Op.TAN:
            return math.tan(x)
        case Op.ASIN:
            return math.asin(x)
        case Op.ACOS:
            return math.acos(x)
        case Op.ATAN:
            return math.atan(x)
        case Op.SINH:
            return math.sinh(x)
        case Op.COSH:
            return math.cosh(x)
        case Op.ERF:
            return math.erf(x)
    return math.erfc(x)
