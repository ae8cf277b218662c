"""The plain data in a pickle, from its opcodes alone. Nothing is imported, built or called."""

import io
import pickletools
from dataclasses import dataclass
from typing import Any

from dsguard import pulse

MOST_OPCODES = 1 << 26


@dataclass(eq=False)
class Call:
    """An object that unpickling would make."""

    name: str
    arguments: Any = ()
    state: Any = None


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_PYTHON_2_STRINGS = {"STRING", "BINSTRING", "SHORT_BINSTRING"}
_SEQUENCES = {
    "EMPTY_LIST", "EMPTY_TUPLE", "EMPTY_SET", "LIST", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "FROZENSET",
}  # fmt: skip
_IGNORED = {"PROTO", "FRAME", "READONLY_BUFFER"}


def is_pickle(value: bytes | memoryview) -> bool:
    return len(value) > 3 and value[0] == 0x80 and 2 <= value[1] <= 5


def outline(value: bytes | memoryview) -> Any:
    """Lists (for tuples and sets too), dicts, scalars and Calls. Raises ValueError for a damaged pickle."""
    machine = _Machine()
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(io.BytesIO(value))):
            if opcode.name == "STOP":
                return machine.stack.pop()
            if count > MOST_OPCODES:
                break
            pulse.beat()
            machine.run(opcode, argument)
    # pickletools warns about a bad escape in a name, which raises where warnings are errors.
    except (IndexError, KeyError, OverflowError, DeprecationWarning) as error:
        raise ValueError("the pickle's opcodes do not fit together") from error
    raise ValueError("the pickle is too long")


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def run(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        name = opcode.name
        if name == "MEMOIZE" or name.endswith("PUT"):
            self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
        elif name.endswith("GET"):
            self.stack.append(self.memo[argument])
        elif name == "MARK":
            self.marks.append(len(self.stack))
        elif name == "DUP":
            self.stack.append(self.stack[-1])
        elif name not in _IGNORED:
            operands = self._operands(opcode.stack_before)
            if opcode.stack_after:
                self.stack.append(_result(name, argument, operands))

    def _operands(self, wanted: list[pickletools.StackObject]) -> list[Any]:
        if not wanted:
            return []
        marked = pickletools.markobject in wanted
        first = (
            self.marks.pop() - wanted.index(pickletools.markobject)
            if marked
            else len(self.stack) - len(wanted)
        )
        if first < 0:
            raise IndexError
        operands = self.stack[first:]
        del self.stack[first:]
        return operands


def _result(name: str, argument: Any, operands: list[Any]) -> Any:
    if name in _SEQUENCES:
        return operands
    if name in ("EMPTY_DICT", "DICT"):
        return _extended({}, operands)
    if name in ("APPEND", "APPENDS", "ADDITEMS", "SETITEM", "SETITEMS", "BUILD"):
        return _extended(operands[0], operands[1:])
    if name == "GLOBAL":
        return Call(argument.rpartition(" ")[2])
    if name == "STACK_GLOBAL":
        return Call(operands[1] if isinstance(operands[1], str) else "")
    if operands:
        return _call(operands[0], operands[1] if len(operands) > 1 else ())
    if name in _PYTHON_2_STRINGS:
        return argument.encode("latin-1")
    return bytes(argument) if name == "BYTEARRAY8" else _CONSTANTS.get(name, argument)


def _extended(target: Any, items: list[Any]) -> Any:
    if isinstance(target, list):
        target += items
    elif isinstance(target, dict):
        for key, item in zip(items[::2], items[1::2], strict=False):
            target[key if isinstance(key, str | bytes | int) else len(target)] = item
    elif isinstance(target, Call):
        target.state = items[0] if len(items) == 1 and target.state is None else [target.state, *items]
    return target


def _call(function: Any, arguments: Any) -> Any:
    match function, arguments:
        # Protocol 2 has no opcode for bytes.
        case Call(name="encode"), [str(text), "latin1"]:
            return text.encode("latin-1")
        case Call(name="bytes"), []:
            return b""
        case Call(name="bytearray"), [bytes(data)]:
            return data
        case Call(name="OrderedDict"), []:
            return {}
    return Call(function.name if isinstance(function, Call) else "", arguments)
