"""Finds the configuration, and says why a file or table that seems meant for it is not read."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from linkcheck.errors import LinkcheckError

OWN_FILE, SHARED_FILE = "linkcheck.toml", "pyproject.toml"
NOT_UTF8 = "TOML must be saved as UTF-8"

_SETTINGS_FILE = re.compile(r"(.+)\.(toml|toml\.txt|tml|ya?ml|ini|cfg)", re.IGNORECASE)
_MIN_LIKENESS = 0.75


def candidates() -> Iterator[Path]:
    """The nearest first."""
    for folder in _folders():
        own, shared = folder / OWN_FILE, folder / SHARED_FILE
        if os.path.lexists(own):
            yield own
        if _may_concern_us(shared):
            yield shared


def overlooked(used: Path | None) -> Iterator[str]:
    """What the search passed over on its way to `used`."""
    for folder in _folders():
        yield from _misnamed_files(folder)
        yield from _unread_tables(folder / SHARED_FILE, used)
        if used and folder == used.parent:
            return


def parse(file: Path) -> dict[str, Any]:
    # As a float, `driver = 13.10` would be 13.1.
    return tomllib.loads(file.read_text(encoding="utf-8-sig"), parse_float=str)


def _folders() -> Iterator[Path]:
    """From the current folder up to the root of its repository."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        yield Path(os.path.relpath(folder))
        if (folder / ".git").exists():
            return


def _may_concern_us(file: Path) -> bool:
    """Whatever is wrong with any other file should not stop us. UTF-16 pads a word with zeros."""
    try:
        return file.is_file() and b"linkcheck" in file.read_bytes().replace(b"\0", b"").lower()
    except OSError as error:
        raise LinkcheckError(f"{file}: {error.strerror}") from None


def _misnamed_files(folder: Path) -> Iterator[str]:
    with suppress(OSError):
        for file in sorted(folder.iterdir()):
            name = _SETTINGS_FILE.fullmatch(file.name)
            if name and file.name != OWN_FILE and _resembles(name[1], "linkcheck"):
                yield f"{file} is not read; did you mean {OWN_FILE}?"


def _unread_tables(file: Path, used: Path | None) -> Iterator[str]:
    try:
        document = parse(file) if file.is_file() else {}
    except UnicodeDecodeError:
        yield f"{file} is not read: {NOT_UTF8}"
        return
    except (OSError, ValueError):
        return
    for heading in _our_headings(document):
        if heading != "tool.linkcheck":
            yield f"[{heading}] in {file} is not read; did you mean [tool.linkcheck]?"
        elif used != file:
            yield f"[{heading}] in {file} is not read, because {used} takes its place"
        else:
            for table in filter(document.__contains__, ("severity", "ignore")):
                yield f"[{table}] in {file} is not read; did you mean [{heading}.{table}]?"


def _our_headings(document: dict[str, Any]) -> Iterator[str]:
    """[tool.linkcheck], and the ways of misspelling it."""
    for key, value in document.items():
        if _resembles(key, "linkcheck") or _resembles(key, "toollinkcheck"):
            yield f'"{key}"' if "." in key else key
        elif _resembles(key, "tool") and isinstance(value, dict):
            yield from (f"{key}.{name}" for name in value if _resembles(name, "linkcheck"))


def _resembles(name: str, word: str) -> bool:
    """A longer name is another thing's: the LinkChecker project, or `linkcheck-ci.toml`."""
    letters = re.sub("[^a-z0-9]", "", name.lower()).removeprefix("cuda").removesuffix("s")
    if letters.startswith(word):
        return letters == word
    return SequenceMatcher(None, letters, word).ratio() > _MIN_LIKENESS
