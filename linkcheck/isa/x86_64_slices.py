"""Backward slices of a basic block of x86-64: which instructions feed which."""

from collections.abc import Iterable, Mapping

from iced_x86 import Decoder, FlowControl, InstructionInfoFactory, OpAccess, Register, RegisterExt

from linkcheck.formats.host_file import HostFile
from linkcheck.isa.x86_64_scan import LONGEST_INSTRUCTION

_FLAGS = Register.NONE
_RESULTS = (Register.RAX, Register.RDX)
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_ONLY_READS = (OpAccess.READ, OpAccess.COND_READ)
_READS = (*_ONLY_READS, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)


def slices(file: HostFile, block: Iterable[int]) -> Mapping[int, set[int]]:
    found: dict[int, set[int]] = {}
    makers: dict[int, set[int]] = {}  # By register.
    effects = InstructionInfoFactory()
    for site in sorted(block):
        instruction = Decoder(64, file.peek(site, LONGEST_INSTRUCTION), ip=site).decode()
        read = [_FLAGS] if instruction.rflags_read else []
        written = [_FLAGS] if instruction.rflags_modified else []
        if instruction.flow_control in _CALLS:
            written += _RESULTS
        else:
            for used in effects.info(instruction).used_registers():
                register = RegisterExt.full_register(used.register)
                read += [register] if used.access in _READS else []
                written += [] if used.access in _ONLY_READS else [register]
        found[site] = {site}.union(*(makers.get(register, ()) for register in read))
        makers |= dict.fromkeys(written, found[site])
    return found
