"""A fast path for the x86-64 code that registers kernels.

Each kernel has a call sequence: instructions that load the arguments of `__cudaRegisterFunction`,
and the call. Thousands differ only in their addresses, so one is decoded and the others matched.
"""

import re
import struct
from collections import deque
from itertools import pairwise

from linkcheck.formats.host_file import HostFile
from linkcheck.isa.machine import Path, Step
from linkcheck.isa.x86_64_registers import COUNT, R8, R9, RSP
from linkcheck.model.values import MASK, add

_MAX_SEQUENCE_BYTES = 96
_RECENT_SEQUENCES = 3  # A compiler alternates among a few orders of the same instructions.
_INSTRUCTION = re.compile(
    rb"(?P<push_0>\x6a\x00)|(?P<add_rsp_32>\x48\x83\xc4\x20)|(?P<call>\xe8....)"
    rb"|[\x48\x4c](?:(?P<load>\x8b)|(?P<lea>\x8d))[\x05\x0d\x15\x35\x3d]...."  # RIP-relative.
    rb"|(?P<mov>[\x48\x49\x4c\x4d]\x89[\xc0-\xff])"  # Between registers.
    rb"|(?P<mov_r8d_minus_1>\x41\xb8\xff\xff\xff\xff)|(?P<zero_r9d>\x45\x31\xc9)",
    re.DOTALL,
)
# A sequence takes its values from a list: the registers before it, two constants, its addresses.
_ZERO, _MINUS_ONE, _FIRST_ADDRESS = range(COUNT, COUNT + 3)


def stepper(file: HostFile, step_one: Step) -> Step:
    recent: deque[_CallSequence] = deque(maxlen=_RECENT_SEQUENCES)

    def step(path: Path, address: int) -> int | None:
        code = file.peek(address, _MAX_SEQUENCE_BYTES)
        bits = int.from_bytes(code, "little")
        for sequence in recent:
            if bits & sequence.mask == sequence.fixed and sequence.size <= len(code):
                return sequence.execute(path, address, code)
        # Most other code fails the match, which is far cheaper than building an empty sequence.
        if _INSTRUCTION.match(code) and (new := _CallSequence(code)).size:
            recent.appendleft(new)
            return new.execute(path, address, code)
        return step_one(path, address)

    return step


class _CallSequence:
    def __init__(self, code: bytes) -> None:
        self.size = self._pushed = 0
        self._is_call = False
        self._ends: list[int] = []  # Of the instructions that hold an address.
        self._sources: dict[int, int] = {}  # By register, the index of its new value.
        self._loads: list[int] = []  # The indices of the addresses that are loaded from.
        while not self._is_call and (found := _INSTRUCTION.match(code, self.size)):
            if not self._decode(found.lastgroup, found[0]):
                break
            self.size = found.end()
        layout = "".join(f"{end - 4 - start}xi" for start, end in pairwise([0, *self._ends]))
        self._displacements = struct.Struct(f"<{layout}")
        # Which bits are not those of a displacement, and what they are.
        self.mask = (1 << 8 * self.size) - 1 - sum(0xFFFFFFFF << 8 * (e - 4) for e in self._ends)
        self.fixed = int.from_bytes(code, "little") & self.mask

    def _decode(self, name: str | None, code: bytes) -> bool:
        if name == "push_0":
            self._pushed += 8
        elif name == "add_rsp_32":
            self._pushed -= 32
        elif name == "mov_r8d_minus_1":
            self._sources[R8] = _MINUS_ONE
        elif name == "zero_r9d":
            self._sources[R9] = _ZERO
        elif name == "call":
            self._is_call = True
            self._ends.append(self.size + len(code))
        else:
            rex, _, modrm = code[:3]
            reg, rm = modrm >> 3 & 7 | rex << 1 & 8, modrm & 7 | rex << 3 & 8
            if name == "mov":
                if RSP in (reg, rm):
                    return False
                self._sources[rm] = self._sources.get(reg, reg)
            else:
                self._sources[reg] = index = _FIRST_ADDRESS + len(self._ends)
                self._loads += [index] if name == "load" else []
                self._ends.append(self.size + len(code))
        return True

    def execute(self, path: Path, address: int, code: bytes) -> int:
        """`code` starts with this sequence. Returns the address after it."""
        registers = path.registers
        values = [*registers, 0, 0xFFFFFFFF]
        displacements = self._displacements.unpack_from(code)
        for end, displacement in zip(self._ends, displacements, strict=True):
            values.append(address + end + displacement & MASK)
        for index in self._loads:
            values[index] = path.load(values[index], 8)
        for register, source in self._sources.items():
            registers[register] = values[source]
        if self._pushed:
            registers[RSP] = add(registers[RSP], -self._pushed)
        if self._is_call:
            path.call(address + self.size - 5, values[-1])
        return address + self.size
