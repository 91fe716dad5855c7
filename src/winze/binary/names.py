"""Function names as people write them, from C++ and Rust symbols."""

import ctypes
import functools
import re

from multi_demangle import DemangleOptions, demangle_symbol

_RUST = re.compile(r"_R|_ZN.*17h[0-9a-f]{16}E")
# What compilers append to a function's specialised versions and split-off parts.
_CLONE = re.compile(r"(\.(cold|part|isra|constprop|lto_priv|localalias|llvm|__uniq|specialized|\d+))+$")
_ABI_TAG = re.compile(r"\[abi:\w+\]")


@functools.cache
def demangled(symbol: str) -> str:
    """With parameter types, spelled as c++filt spells them."""
    if _RUST.match(symbol):
        return str(demangle_symbol(symbol))
    if not symbol.startswith("_Z"):
        return symbol
    library = _cxx_library()
    text = library.__cxa_demangle(symbol.encode(errors="replace"), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode(errors="replace")
    library.free(ctypes.c_void_p(text))
    return name


def plain(symbol: str) -> str:
    """The qualified name alone, as it stands in the source."""
    symbol = without_clone_suffix(symbol)
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    return _ABI_TAG.sub("", demangle_symbol(symbol, DemangleOptions.name_only()))


def without_clone_suffix(symbol: str) -> str:
    return _CLONE.sub("", symbol) or symbol


@functools.cache
def _cxx_library() -> ctypes.CDLL:
    library = ctypes.CDLL("libstdc++.so.6")  # NumPy needs it too
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library
