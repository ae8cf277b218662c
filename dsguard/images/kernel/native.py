"""How the kernel is compiled and cached, and the machine instructions that numba does not offer."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event, types
from numba.extending import intrinsic

from dsguard import pulse

VECTOR = 32

# numba compiles a function anew for each constant or narrow integer that it is given. These prevent that.
wide = cast(Callable[[Any], int], np.int64)
flag = cast(Callable[[Any], bool], np.bool_)

# Without the runtime, passing an array costs no reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS))


def entry(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function that Python calls, once for all processes."""
    # numba would notice neither a change in another of our files, nor that bounds checks were switched on.
    folder = Path(__file__).parent
    paths = sorted([*folder.glob("*.py"), *folder.parent.glob("encodings/jpeg_*.py")])
    sources = b"".join(path.read_bytes() for path in paths)
    function.__qualname__ += f"_{hashlib.sha256(sources).hexdigest()[:12]}_{numba.config.BOUNDSCHECK or 0}"
    dispatcher = numba.njit(function, **_OPTIONS)
    # It raises if neither the package's folder nor the user's cache can be written.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()

    def call(*arguments: object) -> None:
        if not dispatcher.signatures:
            # A full disk fails only the saving, which comes last.
            with event.install_listener("numba:run_pass", _Pulse()), contextlib.suppress(OSError):
                dispatcher.compile(tuple(map(numba.typeof, arguments)))
        dispatcher(*arguments)

    return call


class _Pulse(event.Listener):  # type: ignore[misc]
    """Keeps a worker from being taken for hung while it compiles."""

    def on_start(self, _: object) -> None:
        pulse.beat()

    on_end = on_start


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, first: int, to: Any) -> Any:
    """The address of `arguments[first][arguments[first + 1]]`, as a pointer to a wider type."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    at = arguments[first + 1]
    if context.enable_boundscheck:
        last = builder.add(at, at.type(context.get_abi_sizeof(to) - 1))
        for index in (at, last):
            numba.core.cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), to.as_pointer())


def _instruction(function: Callable[..., Any]) -> Callable[..., int]:
    return cast(Callable[..., int], intrinsic(function))


@_instruction
def big_endian(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes from any offset."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.load(_pointer(context, builder, signature, arguments, 0, ir.IntType(64)), align=1)
        return builder.bswap(word)

    return types.int64(data, types.int64), generate


@_instruction
def copy_vector(_: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    """Copy VECTOR bytes, and return a mask with a bit for each that is 0xFF."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), VECTOR)
        values = builder.load(_pointer(context, builder, signature, arguments, 0, vector), align=1)
        builder.store(values, _pointer(context, builder, signature, arguments, 2, vector), align=1)
        matches = builder.icmp_unsigned("==", values, vector([-1] * VECTOR))
        return builder.zext(builder.bitcast(matches, ir.IntType(VECTOR)), ir.IntType(64))

    return types.int64(source, types.int64, target, types.int64), generate


@_instruction
def top_bits(_: Any, word: Any, count: Any) -> Any:
    """The highest 1 to 64 bits of a word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(arguments[0], builder.sub(arguments[1].type(64), arguments[1]))

    return types.int64(types.int64, types.int64), generate


@_instruction
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)
