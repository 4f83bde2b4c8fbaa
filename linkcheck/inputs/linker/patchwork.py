"""The output of a link, whose device code and large tables stay in the objects."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from linkcheck.formats.region import Region


@dataclass(frozen=True)
class Patchwork(Region):
    """A range of a file, over whose holes other regions are laid."""

    starts: Sequence[int] = field(compare=False)  # Of those in the file, in order.
    patches: Sequence[Region] = field(compare=False)

    @classmethod
    def of(cls, file: Region, patches: Mapping[int, Region]) -> Self:
        starts = sorted(patches)
        return cls(file.descriptor, file.start, file.size, starts, [patches[s] for s in starts])

    def part(self, offset: int, size: int) -> Region:
        plain = super().part(offset, size)
        return Patchwork(self.descriptor, plain.start, size, self.starts, self.patches)

    def read(self, offset: int, size: int) -> bytes:
        if not self._overlapping(plain := super().part(offset, size)):
            return plain.read(0, size)
        self.part(offset, size).read_into(buffer := memoryview(bytearray(size)))
        return bytes(buffer)

    def read_into(self, buffer: memoryview) -> None:
        done = 0
        for index in self._overlapping(self):
            patch, at = self.patches[index], self.starts[index] - self.start
            first, last = max(at, 0), min(at + patch.size, self.size)
            super().part(done, first - done).read_into(buffer[done:])
            patch.part(first - at, last - first).read_into(buffer[first:])
            done = last
        super().part(done, self.size - done).read_into(buffer[done:])

    def _overlapping(self, region: Region) -> range:
        first = max(bisect_right(self.starts, region.start) - 1, 0)
        if self.starts and self.starts[first] + self.patches[first].size <= region.start:
            first += 1
        return range(first, bisect_right(self.starts, region.start + region.size - 1))
