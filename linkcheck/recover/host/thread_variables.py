"""Gives each `thread_local` variable of x86-64 code an address, so that it is like any other."""

from linkcheck.isa.machine import Machine, Path
from linkcheck.model.values import THREAD, Symbolic, Value, add
from linkcheck.recover.host.references import References

# A program's lie below the thread pointer. Both are far from any address in a file.
_THREAD_POINTER, _LIBRARY_BLOCK = 1 << 60, 1 << 61


def is_thread_local(address: int) -> bool:
    return _THREAD_POINTER // 2 < address < 2 * _LIBRARY_BLOCK


def with_thread_variables(machine: Machine, references: References) -> Machine:
    look_up = references.imported("__tls_get_addr")

    class ThreadPath(Path):
        def load(self, address: Value, size: int) -> Value:
            if address == Symbolic(THREAD):  # The thread pointer points at itself.
                return _THREAD_POINTER
            return super().load(_placed(address), size)

        def store(self, site: int, address: Value, size: int, value: Value) -> None:
            super().store(site, _placed(address), size, value)

        def call(self, site: int, target: Value) -> None:
            # The argument is two words of the GOT: the library's number, and an offset.
            pair = self.registers[machine.isa.ARGUMENTS[0]]
            super().call(site, target)
            if look_up and isinstance(pair, int) and references.callee(target) in look_up:
                offset = machine.file.pointer(pair + 8)
                self.registers[machine.isa.RESULT] = add(offset, _LIBRARY_BLOCK)

    return Machine(machine.file, machine.isa, machine.step, ThreadPath)


def _placed(address: Value) -> Value:
    if isinstance(address, Symbolic) and address.kind == THREAD:
        return add(_THREAD_POINTER, address.offset)
    return address
