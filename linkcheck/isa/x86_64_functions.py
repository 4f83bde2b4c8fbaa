"""Where functions start in x86-64 code that was built without unwind tables."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import Code, Decoder, FlowControl, Instruction, Mnemonic

from linkcheck.formats.host_file import HostFile
from linkcheck.model.values import MASK, Symbolic

_MAX_CODE_BYTES = 32 << 20  # Every instruction is decoded.
_SWITCH_BYTES = 32  # From the load of a jump table's entry to the jump.
_PADDING = (Mnemonic.NOP, Mnemonic.INT3)
_ENDS = (FlowControl.RETURN, FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH)
_STUB_BYTES = 16
_NEVER_RETURNS = re.compile(
    r"_?exit|abort|__assert_fail|__stack_chk_fail|__cxa_(re)?throw|_Unwind_Resume"
    r"|_ZSt9terminatev|_ZSt\d+__throw_.*"
)


class _Jump(NamedTuple):
    site: int
    target: int | None  # None for a jump table.


def find(file: HostFile, known: set[int]) -> set[int] | None:
    """Adds what is called or pointed at, and code that nothing before it can lead to."""
    if sum(map(len, file.code)) > _MAX_CODE_BYTES:
        return None
    called, taken, jumps = set[int](), set[int](), list[_Jump]()
    after_an_end, after_a_call = list[int](), dict[int, int]()
    for section in file.sections_named(".text"):
        before, callee, last_indexed = FlowControl.RETURN, 0, 0
        for instruction in _instructions(file, section):
            address, flow = instruction.ip, instruction.flow_control
            if before in _ENDS:
                after_an_end.append(address)
            elif before in (FlowControl.CALL, FlowControl.INDIRECT_CALL):
                after_a_call[address] = callee  # Some calls do not return.
            if instruction.memory_index and instruction.memory_index_scale >= 4:
                last_indexed = address
            if flow == FlowControl.CALL:
                called.add(callee := instruction.near_branch_target)
            elif flow == FlowControl.INDIRECT_CALL:
                callee = instruction.is_ip_rel_memory_operand and instruction.memory_displacement
            elif flow in (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH):
                jumps.append(_Jump(address, instruction.near_branch_target))
            elif flow == FlowControl.INDIRECT_BRANCH and address - last_indexed < _SWITCH_BYTES:
                jumps.append(_Jump(address, None))
            elif instruction.mnemonic == Mnemonic.LEA and instruction.is_ip_rel_memory_operand:
                taken.add(instruction.memory_displacement)
            elif instruction.code == Code.MOV_R64_IMM64:
                taken.update(origin + instruction.immediate64 & MASK for origin in file.far_origins)
            before = flow
    possible = {*after_a_call, *after_an_end}
    starts = sorted(known | (called | taken) & possible)
    # What is the last call of one function returns in none.
    final = set(filter(None, map(after_a_call.get, starts)))
    final.update(callee for callee in set(after_a_call.values()) if _never_returns(file, callee))
    after_an_end += (address for address, callee in after_a_call.items() if callee in final)
    starts = sorted({*starts, *_not_jumped_to(starts, jumps, sorted(after_an_end))})
    tail_called = {
        target
        for site, target in jumps
        if target in possible and bisect_right(starts, site) != bisect_right(starts, target)
    }
    return {*starts, *tail_called}


def _never_returns(file: HostFile, callee: int) -> bool:
    """`callee` is an import's stub, or the word through which it is called, if it is an import."""
    if file.is_code(callee):
        stub = Decoder(64, file.peek(callee, _STUB_BYTES), ip=callee)
        jump = next((i for i in stub if i.flow_control != FlowControl.NEXT), None)
        callee = jump.memory_displacement if jump and jump.is_jmp_near_indirect else 0
    target = file.load(callee, 8)
    return isinstance(target, Symbolic) and bool(_NEVER_RETURNS.fullmatch(str(target.key)))


def _instructions(file: HostFile, section: range) -> Iterator[Instruction]:
    """Without the padding between functions, which some linkers make of zeros."""
    code = b"".join(chunk for _, chunk in file.chunks(section))
    decoder = Decoder(64, code, ip=section.start)
    for instruction in decoder:
        if code[instruction.ip - section.start] == 0:
            decoder.ip, decoder.position = instruction.ip + 1, instruction.ip + 1 - section.start
        elif instruction.mnemonic not in _PADDING:
            yield instruction


def _not_jumped_to(starts: list[int], jumps: list[_Jump], after_an_end: list[int]) -> Iterator[int]:
    """Those of `after_an_end` that no jump of the function before them reaches or passes."""
    pending, furthest = jumps[::-1], 0
    for address in after_an_end:
        while pending and pending[-1].site < address:
            site, target = pending.pop()
            index = bisect_right(starts, site)
            limit = starts[index] if index < len(starts) else 1 << 64
            if target is None or target < limit:  # A jump further than that is a tail call.
                furthest = max(furthest, target or limit - 1)
        if address > furthest:
            yield address
