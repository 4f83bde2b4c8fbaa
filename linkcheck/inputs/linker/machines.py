"""Relocations and linkage stubs, from the x86-64 and AArch64 ELF supplements."""

import struct
from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

STUB_BYTES = 16


class Target(Enum):
    SYMBOL = auto()  # The symbol plus the addend.
    SLOT = auto()  # The symbol's slot in the global offset table, plus the addend.
    SLOT_OF_SUM = auto()  # The slot that holds the symbol plus the addend.
    ZERO = auto()  # The addend alone.


class Origin(Enum):
    """What is subtracted from the target."""

    ZERO = auto()
    PLACE = auto()
    PAGE = auto()  # The place's page, from the target's page.
    TABLE = auto()  # The table starts a page, so this serves for its page too.


class Field(NamedTuple):
    """`width` bits of the value from bit `source` go to bit `position` of the word."""

    source: int
    width: int
    position: int


class Relocation(NamedTuple):
    target: Target
    origin: Origin
    fields: tuple[Field, ...]

    @property
    def size(self) -> int:
        return 8 if self.fields[0].width == 64 else 4


class Machine(NamedTuple):
    number: int
    relocations: Mapping[int, Relocation]
    ignored: Collection[int]  # Those for thread-local storage, which nothing here follows.
    bind_data: int  # The dynamic relocations of the two offset tables.
    bind_call: int
    stub: Callable[[int, int], bytes]  # From its address and its slot's.


def _x86_64_stub(address: int, slot: int) -> bytes:
    return struct.pack("<2si", b"\xff\x25", slot - address - 6).ljust(STUB_BYTES, b"\xcc")


def _aarch64_stub(address: int, slot: int) -> bytes:
    pages, low = (slot >> 12) - (address >> 12), slot & 0xFFF
    adrp = 0x90000010 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    ldr, add, br = 0xF9400211 | low >> 3 << 10, 0x91000210 | low << 10, 0xD61F0220
    return struct.pack("<4I", adrp, ldr, add, br)


_WORD, _HALF = (Field(0, 64, 0),), (Field(0, 32, 0),)
_ADR, _ADRP = (Field(0, 2, 29), Field(2, 19, 5)), (Field(12, 2, 29), Field(14, 19, 5))

_X86_64 = {
    1: Relocation(Target.SYMBOL, Origin.ZERO, _WORD),  # 64
    **dict.fromkeys((2, 4), Relocation(Target.SYMBOL, Origin.PLACE, _HALF)),  # PC32, PLT32
    **dict.fromkeys((9, 41, 42, 43), Relocation(Target.SLOT, Origin.PLACE, _HALF)),  # GOTPCREL*
    **dict.fromkeys((10, 11), Relocation(Target.SYMBOL, Origin.ZERO, _HALF)),  # 32, 32S
    24: Relocation(Target.SYMBOL, Origin.PLACE, _WORD),  # PC64
    28: Relocation(Target.SLOT, Origin.PLACE, _WORD),  # GOTPCREL64
    # Far code counts from the offset table. Telling it that the table is at 0 makes each offset an
    # address, so that none is taken for the address of something else.
    **dict.fromkeys((25, 31), Relocation(Target.SYMBOL, Origin.ZERO, _WORD)),  # GOTOFF64, PLTOFF64
    26: Relocation(Target.ZERO, Origin.PLACE, _HALF),  # GOTPC32
    27: Relocation(Target.SLOT, Origin.ZERO, _WORD),  # GOT64
    29: Relocation(Target.ZERO, Origin.PLACE, _WORD),  # GOTPC64
}
_AARCH64 = {
    257: Relocation(Target.SYMBOL, Origin.ZERO, _WORD),  # ABS64
    258: Relocation(Target.SYMBOL, Origin.ZERO, _HALF),  # ABS32
    260: Relocation(Target.SYMBOL, Origin.PLACE, _WORD),  # PREL64
    **dict.fromkeys((261, 314), Relocation(Target.SYMBOL, Origin.PLACE, _HALF)),  # PREL32, PLT32
    **{  # MOVW_UABS_G0 to G3
        kind: Relocation(Target.SYMBOL, Origin.ZERO, (Field((kind - 263) // 2 * 16, 16, 5),))
        for kind in range(263, 270)
    },
    # LD_PREL_LO19, CONDBR19
    **dict.fromkeys((273, 280), Relocation(Target.SYMBOL, Origin.PLACE, (Field(2, 19, 5),))),
    274: Relocation(Target.SYMBOL, Origin.PLACE, _ADR),  # ADR_PREL_LO21
    **dict.fromkeys((275, 276), Relocation(Target.SYMBOL, Origin.PAGE, _ADRP)),  # ADR_PREL_PG_HI21
    **{  # ADD_ABS_LO12_NC, and LDST8 to LDST128
        kind: Relocation(Target.SYMBOL, Origin.ZERO, (Field(scale, 12 - scale, 10),))
        for kind, scale in {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}.items()
    },
    279: Relocation(Target.SYMBOL, Origin.PLACE, (Field(2, 14, 5),)),  # TSTBR14
    # JUMP26, CALL26
    **dict.fromkeys((282, 283), Relocation(Target.SYMBOL, Origin.PLACE, (Field(2, 26, 0),))),
    309: Relocation(Target.SLOT_OF_SUM, Origin.PLACE, (Field(2, 19, 5),)),  # GOT_LD_PREL19
    311: Relocation(Target.SLOT_OF_SUM, Origin.PAGE, _ADRP),  # ADR_GOT_PAGE
    312: Relocation(Target.SLOT_OF_SUM, Origin.ZERO, (Field(3, 9, 10),)),  # LD64_GOT_LO12_NC
    313: Relocation(Target.SLOT_OF_SUM, Origin.TABLE, (Field(3, 12, 10),)),  # GOTPAGE_LO15
}

MACHINES = {
    "x86-64": Machine(62, _X86_64, {0, *range(16, 24), 34, 35, 44, 45}, 6, 7, _x86_64_stub),
    "aarch64": Machine(183, _AARCH64, {0, 256, *range(512, 574)}, 1025, 1026, _aarch64_stub),
}
