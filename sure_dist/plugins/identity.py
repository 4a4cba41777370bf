"""Fingerprints, which tell whether a file still gives the same results."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import Any, NamedTuple

_NO_MEANING = {"ctx", "is_lazy", "kind", "type_comment", "type_ignores"}


class Stamp(NamedTuple):
    """What changes whenever a file does. Times are in nanoseconds."""

    size: int
    modified: int
    changed: int
    inode: int


def is_python_file(name: str) -> bool:
    return name.lower().endswith(".py")


def fingerprint(name: str, content: bytes) -> str:
    """The SHA-256 of a Python file's syntax, or of any other file's bytes."""
    if is_python_file(name):
        with suppress(SyntaxError, ValueError):
            return syntax_hash(ast.parse(content, name))
    return hashlib.sha256(content).hexdigest()


def matches(recorded: str, name: str, content: bytes) -> bool:
    """Whether a store's fingerprint is that of ``content``. Stores of format 1 hash the bytes of code too."""
    return recorded in (fingerprint(name, content), hashlib.sha256(content).hexdigest())


def stamp(path: Path) -> Stamp | None:
    """None unless it is an ordinary file."""
    with suppress(OSError, ValueError):
        if S_ISREG((status := path.stat()).st_mode):
            return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return None


def fingerprint_at(path: Path) -> str | None:
    """None if there is no such file to be read. A file is read again only once it has changed."""
    with suppress(OSError):
        return _fingerprint_at(path, now) if (now := stamp(path)) else None
    return None


@lru_cache(maxsize=2**14)
def _fingerprint_at(path: Path, _: Stamp) -> str:
    if is_python_file(path.name):
        return fingerprint(path.name, path.read_bytes())
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def syntax_hash(tree: ast.AST) -> str:
    """Leaves out comments, docstrings and layout, and is the same in every version of Python, unlike ``ast.dump``."""
    return hashlib.sha256("\n".join(_tokens(tree)).encode()).hexdigest()


def _tokens(tree: ast.AST) -> Iterator[str]:
    """Empty fields are left out, since each version of Python adds some. A long sum is too deep for recursion."""
    waiting: list[Any] = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, ast.AST):
            fields = {name: _meaningful(item, value) for name, value in ast.iter_fields(item)}
            names = sorted(name for name in fields.keys() - _NO_MEANING if fields[name] not in (None, []))
            yield f"{type(item).__name__}({','.join(names)})"
            waiting += [fields[name] for name in names]
        elif isinstance(item, list):
            yield f"[{len(item)}]"
            waiting += item
        else:
            yield hex(item) if type(item) is int else ascii(item)


def _meaningful(node: ast.AST, field: Any) -> Any:
    """Without statements that do nothing, and with an f-string's text joined, which versions split differently."""
    if not isinstance(field, list):
        return field
    if not isinstance(node, ast.JoinedStr):
        return [item for item in field if not _does_nothing(item)]
    parts: list[Any] = []
    for part in field:
        if not isinstance(part, ast.Constant):
            parts.append(part)
        elif parts and isinstance(parts[-1], str):
            parts[-1] += str(part.value)
        elif part.value:
            parts.append(part.value)
    return parts


def _does_nothing(item: Any) -> bool:
    return isinstance(item, ast.Pass) or (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))
