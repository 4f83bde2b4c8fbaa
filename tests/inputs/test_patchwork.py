from itertools import combinations_with_replacement

from linkcheck.formats.region import Region
from linkcheck.inputs.linker.patchwork import Patchwork


def test_every_range_reads_as_if_the_patches_were_copied(tmp_path):
    (path := tmp_path / "file").write_bytes(b"-abc.....h..kDEFGIJ")
    with path.open("rb") as file:
        whole = Region(file.fileno(), 0, 19)
        patches = {10: whole.part(17, 2), 4: whole.part(13, 3), 7: whole.part(16, 1)}
        patchwork = Patchwork.of(whole.part(1, 12), patches | {9: whole.part(0, 0)})

        for start, end in combinations_with_replacement(range(13), 2):
            part, wanted = patchwork.part(start, end - start), b"abcDEFG.hIJk"[start:end]
            part.read_into(buffer := memoryview(bytearray(part.size)))

            assert patchwork.read(start, end - start) == buffer == wanted
