"""What is known of a register or a word of memory."""

from collections.abc import Hashable
from typing import NamedTuple

MASK = (1 << 64) - 1
# For the interpreter's inner loop. A named tuple's own constructor takes twice as long.
new_tuple = tuple.__new__


class Symbolic(NamedTuple):
    """A number that is not known, plus a known offset."""

    kind: str  # One of the constants below.
    key: int | str = 0
    offset: int = 0


STACK = "stack"  # The stack pointer on entry to the function.
THREAD = "thread"  # The thread pointer.
RESULT = "result"  # What the call at address `key` returned.
OUTPUT = "output"  # What that call stored through its first argument.
CONTENT = "content"  # What the writable word at address `key` holds.
IMPORT = "import"  # The address of the symbol named `key`, which another file defines.


Value = int | Symbolic | None  # An int is unsigned, and None is unknown.


def is_on_stack(value: Value) -> bool:
    return isinstance(value, Symbolic) and value.kind == STACK


def add(left: Value, right: Value) -> Value:
    if not isinstance(right, int):
        return add(right, left) if right is not None and isinstance(left, int) else None
    if isinstance(left, tuple):
        kind, key, offset = left
        return new_tuple(Symbolic, (kind, key, offset + right & MASK))
    return left + right & MASK if right and left is not None else left


def neighbours(address: int | Symbolic, offsets: range) -> list[Hashable]:
    """The addresses at these offsets, as plain tuples. Those are equal keys, and quick to make."""
    if isinstance(address, int):
        return [address + offset & MASK for offset in offsets]
    kind, key, start = address
    return [(kind, key, start + offset & MASK) for offset in offsets]


def subtract(left: Value, right: Value) -> Value:
    return add(left, -right) if isinstance(right, int) else None


def truncate(value: Value, size: int) -> Value:
    """The low `size` bytes."""
    if size >= 8:
        return value
    return value & (1 << 8 * size) - 1 if isinstance(value, int) else None
