"""PTX as a person may have written or saved it, put in the layout that nvcc gives it."""

import codecs
import re
from collections.abc import Iterator

from linkcheck.model.device import Architecture
from linkcheck.readers.device import fatbin
from linkcheck.readers.inputs.files import Spool
from linkcheck.readers.region import MalformedError, Region

_STRING = rb'"[^"\n]*"'
_STRING_OR_COMMENT = re.compile(rb"(%b)|//[^\n]*|/\*.*?(?:\*/|(\Z))" % _STRING, re.DOTALL)
_HEADER = re.compile(rb"\s*\.version\s+(\d{1,3})\.(\d{1,3})\s+\.target\s+sm_(\d{2,3})([af]?)")
_RELEASE = re.compile(rb"(?m)^// Cuda compilation tools, release \d{1,3}\.\d{1,3}")
_TOKEN = re.compile(
    rb"%b|(?P<open>[{(])|(?P<close>[})])"
    rb"|(?P<declaration>\.(?:(?:visible|weak|extern|common)\s+\.)?(?:entry|func|global|const)\b)"
    % _STRING
)
# What may follow the last declaration.
_WHOLE_LINES = re.compile(rb"(?:\s*+\.(?:version|target|address_size|file)\b[^\n]*+)*+\s*+")
_MAX_PADDING = 8  # NVRTC ends its text with a zero byte, and a fatbin pads it.


def ptx_entry(region: Region, spool: Spool) -> fatbin.Entry:
    fatbin.check_size(region.size)
    saved = region.read(0, region.size).removeprefix(codecs.BOM_UTF8).replace(b"\r", b"")
    text = _STRING_OR_COMMENT.sub(_without_comment, saved)
    text = text[:-_MAX_PADDING] + text[-_MAX_PADDING:].rstrip(b"\0")
    if b"\0" in text:
        raise MalformedError("corrupt PTX: it holds zero bytes")
    if not (header := _HEADER.match(text)):
        raise MalformedError("PTX that does not start with `.version` and `.target sm_...`")
    banner = [found[0] + b"\n"] if (found := _RELEASE.search(saved)) else []
    laid_out = spool.add([*banner, b"\n".join(_declarations(text.lstrip()))])
    architecture = Architecture(True, int(header[3]), header[4].decode())
    version = int(header[1]), int(header[2])
    return fatbin.Entry(fatbin.Kind.PTX, architecture, version, None, None, laid_out, laid_out.size)


def _without_comment(found: re.Match[bytes]) -> bytes:
    if found[2] is not None:
        raise MalformedError("truncated PTX: it ends inside a comment")
    return found[1] or b" "


def _declarations(text: bytes) -> Iterator[bytes]:
    """The text, cut before each declaration that lies outside all others."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "declaration" and not depth:
            yield text[start : token.start()]
            start = token.start()
    unquoted = re.sub(_STRING, b"", text[start:])
    end = max(unquoted.rfind(b";"), unquoted.rfind(b"}")) + 1
    if depth or not _WHOLE_LINES.fullmatch(unquoted, end):
        raise MalformedError("truncated PTX: it ends inside a definition")
    yield text[start:]
