"""A quick look at a host file's tables, to decide whether it is worth reading."""

import re
from typing import NamedTuple

from linkcheck.formats.dynamic import Dynamic, read_dynamic
from linkcheck.formats.elf import Elf
from linkcheck.formats.elf_tables import (
    SHF_ALLOC,
    SHF_WRITE,
    SHT_NOBITS,
    SHT_PROGBITS,
    SectionTable,
)
from linkcheck.formats.region import MalformedError, Region, as_malformed
from linkcheck.recover.embedded import has_embedded_code
from linkcheck.recover.wrappers import wrappers_by_content

ROCM = "ROCm code, built for AMD GPUs"
RUN_TIME_PTX = "holds PTX as text, and compiles its kernels at run time"
ROCM_SECTIONS = (".hip_fatbin", ".hipFatBinSegment")
REGISTRATION = b"__cudaRegister"

_CUDA_SECTIONS = (".nvFatBinSegment", ".nv_fatbin", "__nv_relfatbin")
_LOADER = re.compile(rb"\0cu(?:ModuleLoad|LibraryLoad|daLibraryLoad|LinkAddData)")
_WRAPPER = b"\xb1\x43\x62\x46\x01\0\0\0"
_WRAPPER_BYTES = 24


class Linked(NamedTuple):
    """What is known of a library or program before it is read."""

    has_cuda_code: bool
    device_bytes: int
    is_rocm: bool
    dynamic: Dynamic | None  # None if it has no dynamic section that can be read.
    problem: str | None = None  # What is wrong with that section.


def linked(region: Region) -> Linked:
    file = Elf(region)
    device_bytes = sum(s.addresses.stop - s.addresses.start for s in file.named(*_CUDA_SECTIONS))
    found = Linked(has_cuda_code(file), device_bytes, bool(file.named(*ROCM_SECTIONS)), None)
    try:
        with as_malformed():
            return (
                found._replace(dynamic=read_dynamic(file)) if file.of_type("SHT_DYNAMIC") else found
            )
    except MalformedError as error:
        return found._replace(problem=str(error))


def has_cuda_code(file: Elf) -> bool:
    if not file.sections:
        return file.region.contains(_WRAPPER)
    if file.named(*_CUDA_SECTIONS):
        return not is_debugging_information(file)
    return any(wrappers_by_content(file)) or (_imports_a_loader(file) and has_embedded_code(file))


def _imports_a_loader(file: Elf) -> bool:
    return any(_LOADER.search(file.data(section)) for section in file.named(".dynstr"))


def has_ptx_text(file: Region) -> bool:
    """Whether it has the directives that open a PTX module and a kernel. Reads the whole file."""
    return file.contains(b".target sm_") and file.contains(b".entry ")


def is_debugging_information(file: Elf) -> bool:
    """Such a file keeps the names of a library's sections and none of their contents."""
    return {section.type for section in file.named(*_CUDA_SECTIONS)} == {"SHT_NOBITS"}


def object_has_cuda_code(file: Elf) -> bool:
    if not len((table := file.section_table).sections):
        return any(map(file.region.contains, (_WRAPPER, REGISTRATION)))
    if not table.named(".shstrtab", ".strtab") and file.region.contains(_WRAPPER):
        raise MalformedError("the names of its sections are corrupt")
    return bool((table.sections["type"][[*table.named(*_CUDA_SECTIONS)]] != SHT_NOBITS).any())


def has_misplaced_wrapper(table: SectionTable) -> bool:
    """For an object that has none of CUDA's sections by name."""
    sections = table.sections
    is_data = (sections["type"] == SHT_PROGBITS) & (sections["flags"] == SHF_ALLOC | SHF_WRITE)
    alike = (is_data & (sections["size"] == _WRAPPER_BYTES)).nonzero()[0].tolist()
    return any(table.data(index)[: len(_WRAPPER)] == _WRAPPER for index in alike)


def is_cuda_ir(table: SectionTable) -> bool:
    """Whether it is a CUDA source compiled with host link-time optimisation, and not yet code."""
    return any(REGISTRATION in bytes(table.data(i)) for i in table.named(".gnu.lto_.symtab"))
