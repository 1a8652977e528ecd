"""From the core to a bitstream: boards, the serial link, and place and route."""
