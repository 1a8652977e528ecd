"""A stack machine whose every value is a vector, so that each instruction is one SIMD loop.

The vector runs over a block of (point, row) pairs: many rows of one point, or all the rows of many.
"""

import math
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from metaheuristics.compiled import simd
from metaheuristics.compiled.arrays import Floats, Integers
from metaheuristics.compiled.kernels import kernel

BLOCK = 256  # the whole stack stays in the fastest cache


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
    columns: Floats  # (inputs, rows)
    outputs: int
    depth: int  # of the stack


@kernel
def execute(program: Program, points: Floats, outputs: Floats) -> None:
    """Fill outputs (n, rows × outputs) for points (n, d)."""
    rows = program.columns.shape[1]
    together = max(1, BLOCK // rows)
    stack = np.empty((program.depth, min(BLOCK, len(points) * rows)))
    for first in range(0, len(points), together):
        for start in range(0, rows, BLOCK):
            count, length = min(together, len(points) - first), min(BLOCK, rows - start)
            _execute_block(program, stack, points, outputs, first, count, start, length)


@kernel(inline=True)
def _execute_block(
    program: Program,
    stack: Floats,
    points: Floats,
    outputs: Floats,
    first: int,
    count: int,
    start: int,
    length: int,
) -> None:
    code, columns, size, top = program.code, program.columns, count * length, -1
    for step in range(len(code)):
        op, operand = code[step, 0], code[step, 1]
        top += op < Op.OUTPUT
        if op == Op.PARAMETER:
            for k in range(count):
                value = points[first + k, operand]
                for i in range(length):
                    stack[top, np.uint64(k * length + i)] = value
        elif op == Op.COLUMN:
            for k in range(count):
                for i in range(length):
                    stack[top, np.uint64(k * length + i)] = columns[operand, np.uint64(start + i)]
        elif op == Op.CONSTANT:
            value = program.constants[operand]
            for i in range(size):
                stack[top, i] = value
        elif op == Op.OUTPUT:
            for k in range(count):
                for i in range(length):
                    place = np.uint64((start + i) * program.outputs + operand)
                    outputs[first + k, place] = stack[top, np.uint64(k * length + i)]
            top -= 1
        elif op == Op.WHERE:
            top -= 2
            for i in range(size):
                chosen = stack[top + 1, i] if stack[top, i] != 0.0 else stack[top + 2, i]
                stack[top, i] = math.nan if math.isnan(stack[top, i]) else chosen
        elif op < Op.NEGATE:
            top -= 1
            _binary(op, stack, top, size)
        else:
            _unary(op, stack, top, size)


@kernel(inline=True)
def _binary(op: int, stack: Floats, top: int, size: int) -> None:
    if op == Op.ADD:
        for i in range(size):
            stack[top, i] += stack[top + 1, i]
    elif op == Op.SUBTRACT:
        for i in range(size):
            stack[top, i] -= stack[top + 1, i]
    elif op == Op.MULTIPLY:
        for i in range(size):
            stack[top, i] *= stack[top + 1, i]
    elif op == Op.DIVIDE:
        for i in range(size):
            stack[top, i] /= stack[top + 1, i]
    else:
        for i in range(size):
            stack[top, i] = _of_two(op, stack[top, i], stack[top + 1, i])


@kernel(inline=True)
def _unary(op: int, stack: Floats, top: int, size: int) -> None:
    if op == Op.NEGATE:
        for i in range(size):
            stack[top, i] = -stack[top, i]
    elif op == Op.SQUARE:
        for i in range(size):
            stack[top, i] *= stack[top, i]
    elif op == Op.CUBE:
        for i in range(size):
            stack[top, i] *= stack[top, i] * stack[top, i]
    elif op == Op.EXP:
        for i in range(size):
            stack[top, i] = simd.exp(stack[top, i])
    elif op == Op.SQRT:
        for i in range(size):
            stack[top, i] = math.sqrt(stack[top, i])
    elif op == Op.TANH:
        for i in range(size):
            stack[top, i] = simd.tanh(stack[top, i])
    else:
        for i in range(size):
            stack[top, i] = _of_one(op, stack[top, i])


@kernel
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


@kernel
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
