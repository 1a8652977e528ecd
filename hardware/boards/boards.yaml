# The pins are those of amaranth-boards, against which a test checks them.
ulx3s-85f: &ulx3s
  part: LFE5U-85F
  package: CABGA381
  speed: 6
  clock: {pin: G2, mhz: 25}
  uart: {rx: M1, tx: L4}
  program: openFPGALoader -b ulx3s
ulx3s-45f: {<<: *ulx3s, part: LFE5U-45F}
ulx3s-25f: {<<: *ulx3s, part: LFE5U-25F}
ulx3s-12f: {<<: *ulx3s, part: LFE5U-12F}

icebreaker:
  part: iCE40UP5K
  package: sg48
  clock: {pin: 35, mhz: 12}
  uart: {rx: 6, tx: 9}
  program: iceprog
