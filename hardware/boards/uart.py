"""A serial receiver and transmitter: eight data bits, no parity, one stop bit."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

FRAME_BITS = 10


class Receiver(wiring.Component):
    """Samples each bit in its middle. A byte without its stop bit is dropped."""

    def __init__(self, bit_cycles: int) -> None:
        self.bit_cycles = bit_cycles
        super().__init__({"rx": In(1, init=1), "byte": Out(8), "valid": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Signal(init=1)
        m.submodules += FFSynchronizer(self.rx, line, init=1)
        timer, remaining = Signal(range(self.bit_cycles)), Signal(range(FRAME_BITS + 1))
        m.d.sync += [timer.eq(timer - 1), self.valid.eq(0)]
        with m.If(remaining == 0), m.If(~line):
            m.d.sync += [timer.eq(self.bit_cycles // 2 - 1), remaining.eq(FRAME_BITS)]
        with m.Elif(timer == 0):
            m.d.sync += [timer.eq(self.bit_cycles - 1), remaining.eq(remaining - 1)]
            with m.If((remaining == FRAME_BITS) & line):  # a glitch, not a start bit
                m.d.sync += remaining.eq(0)
            with m.Elif(remaining == 1):
                m.d.sync += self.valid.eq(line)
            with m.Else():
                m.d.sync += self.byte.eq(Cat(self.byte[1:], line))
        return m


class Transmitter(wiring.Component):
    def __init__(self, bit_cycles: int) -> None:
        self.bit_cycles = bit_cycles
        super().__init__({"bytes": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        timer, remaining = Signal(range(self.bit_cycles)), Signal(range(FRAME_BITS + 1))
        waiting = Signal(8)
        m.d.comb += self.bytes.ready.eq(remaining == 0)
        m.d.sync += timer.eq(timer - 1)
        with m.If(self.bytes.ready), m.If(self.bytes.valid):
            m.d.sync += Cat(self.tx, waiting).eq(Cat(Const(0, 1), self.bytes.payload))
            m.d.sync += [timer.eq(self.bit_cycles - 1), remaining.eq(FRAME_BITS)]
        with m.Elif(timer == 0):
            m.d.sync += Cat(self.tx, waiting).eq(Cat(waiting, Const(1, 1)))
            m.d.sync += [timer.eq(self.bit_cycles - 1), remaining.eq(remaining - 1)]
        return m
