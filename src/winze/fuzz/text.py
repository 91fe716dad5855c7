"""Mutations that respect the words of a text."""

import numpy as np

from winze.fuzz.kernels import below, move, step

_IN_WORD = np.array([chr(byte).isalnum() or byte == ord("_") or byte > 127 for byte in range(256)])
_PUNCTUATION = np.frombuffer(b"    \n\n,,;;(())<<>>==\"\"''..--//::[]{}!#$%&*+?@\\^`|~\t\r0011aaxe", np.uint8)
_SAMPLE = 256
MAX_INVENTED = 20


@step
def is_text(data: np.ndarray) -> bool:
    size, odd = min(len(data), _SAMPLE), 0
    for at in range(size):
        odd += not (32 <= data[at] < 127 or 9 <= data[at] <= 13)
    return odd * 8 <= size


@step
def token_start(data: np.ndarray, start: int, end: int, at: int) -> int:
    """A token is a word, or any other byte."""
    while start < at < end and _IN_WORD[data[at]] and _IN_WORD[data[at - 1]]:
        at -= 1
    return at


@step
def skip_tokens(data: np.ndarray, at: int, end: int, count: int) -> int:
    while at < end and count:
        at += 1
        count -= at == end or not (_IN_WORD[data[at]] and _IN_WORD[data[at - 1]])
    return at


@step
def invent_token(state: np.ndarray, data: np.ndarray, at: int) -> int:
    """Write a number, a mark or any printable byte, and return its length."""
    kind = below(state, 8)
    if kind:
        data[at] = _PUNCTUATION[below(state, len(_PUNCTUATION))] if kind > 3 else 32 + below(state, 95)
        return 1
    length = 1 + below(state, 1 + below(state, MAX_INVENTED))
    for place in range(at, at + length):
        data[place] = ord("0") + below(state, 10)
    return length


@step
def separate(state: np.ndarray, data: np.ndarray, size: int, at: int) -> int:
    """Most of the time, keep two words that now meet from becoming one. Return the bytes added."""
    if not (0 < at < size and _IN_WORD[data[at]] and _IN_WORD[data[at - 1]] and below(state, 8)):
        return 0
    move(data, at + 1, data, at, size - at)
    data[at] = ord(" ") if below(state, 4) else _PUNCTUATION[below(state, len(_PUNCTUATION))]
    return 1


@step
def next_match(data: np.ndarray, size: int, at: int, length: int) -> int:
    """Where the token at `at` comes next, or -1."""
    place = at + length
    while place + length <= size:
        end, same = skip_tokens(data, place, size, 1), 0
        while same < length and data[place + same] == data[at + same]:
            same += 1
        if same == length == end - place:
            return place
        place = end
    return -1
