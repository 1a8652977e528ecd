"""The open back end: a core in Amaranth, emitted as Verilog."""
