from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

_Text: TypeAlias = str | bytes | bytearray | memoryview
_Pieces: TypeAlias = tuple[bytes, bytes, bytes]
_Sections: TypeAlias = tuple[bytes, bytes, bytes, bytes, bytes, bytes, str, bytes, bytes]
_Poll: TypeAlias = Callable[[int], object] | None

SOURCE_DIGEST: str

def load(data: bytes, /) -> object: ...
def parsed(handle_or_file: object, /) -> tuple[int, tuple[int, int, int], list[tuple[int, str]], _Sections]: ...
def needs_python(handle: object, /) -> bool: ...
def encode(handle: object, text: _Text, allowed: bytes | None, flags: int, /) -> list[int]: ...
def encode_many(
    handle: object,
    texts: tuple[_Text, ...],
    allowed: bytes | None,
    flags: int,
    dropout: float,
    seed: int,
    poll: _Poll,
    /,
) -> tuple[bytearray, bytearray]: ...
def decode(handle: object, ids: Any, flags: int, errors: str | None, /) -> Any: ...
def split(handle: object, text: bytes, use_blocks: bool, /) -> list[bytes]: ...
def utf8_prefix(data: bytes, /) -> int: ...
def find_cut(handle: object, text: _Text, start: int, limit: int, for_counting: bool, /) -> int: ...
def count(handle: object, texts: tuple[_Text, ...], poll: _Poll, /) -> _Pieces: ...
def add_up(parts: Iterable[_Pieces], /) -> _Pieces: ...
def train(
    handle: object,
    pieces: _Pieces,
    merge_count: int,
    tie_break: int,
    min_frequency: int,
    max_token_bytes: int,
    max_vocab_bytes: int,
    flags: int,
    poll: _Poll,
    /,
) -> tuple[bytearray, int]: ...
