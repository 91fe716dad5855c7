"""What the Numba loops share. They never allocate, which spares them all reference counting."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
# Numba makes a float of a signed and an unsigned number, and its `int` leaves either as it is.
whole = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """A loop that Python calls. It compiles on import if its arrays are `Annotated` with type and rank."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    signature = [tuple(map(_numba_type, hints))] if any(map(_is_typed_array, hints)) else None
    compiler = numba.njit(signature, cache=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
    return cast(Function, compiler(function))


def _is_typed_array(hint: Any) -> bool:
    return get_origin(hint) is Annotated


def _numba_type(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return numba.types.Tuple([_numba_type(part) for part in get_args(hint)])
    if _is_typed_array(hint):
        _, dtype, rank = get_args(hint)
        return numba.types.Array(numba.from_dtype(np.dtype(dtype)), rank, "C")
    return numba.typeof(hint())


def step(function: Function) -> Function:
    """A part of a kernel. Unlike `njit`, this does not compile it again for each constant argument."""
    return cast(Function, register_jitable(_nrt=False, error_model="numpy")(function))


def _move(_: Any, *types: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(array: int) -> Any:
            start = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.gep(start, [values[array + 1]])

        cgutils.raw_memmove(builder, address(0), address(2), values[4], 1)

    return numba.void(types[0], numba.intp, types[2], numba.intp, numba.intp), generate


# move(to, at, source, start, size): Numba's own slice assignment allocates, and takes seconds to compile.
move: Callable[[np.ndarray, int, np.ndarray, int, int], None] = intrinsic(
    lambda context, to, at, source, start, size: _move(context, to, at, source, start, size)
)


@step
def fill(data: np.ndarray, start: int, end: int, byte: int) -> None:
    for at in range(start, end):
        data[at] = byte


@step
def signed(value: int, width: int) -> int:
    """The number in the low `width` bytes."""
    return whole(value) << 64 - 8 * width >> 64 - 8 * width


def random_state(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@step
def below(state: np.ndarray, limit: int) -> int:
    """A random number from 0 up to a limit that is under 2**31, by SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return whole(mixed >> np.uint64(32)) * limit >> 32
