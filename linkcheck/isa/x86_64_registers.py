"""The numbers by which x86-64 instructions name the general registers."""

COUNT = 16
RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 = range(12)
ARGUMENTS: tuple[int, ...] = (RDI, RSI, RDX, RCX, R8, R9)
