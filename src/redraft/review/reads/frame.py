"""What each bytecode instruction does to the stack, for CPython 3.11 to 3.14."""

from __future__ import annotations

import dis
from dataclasses import replace
from itertools import product

from redraft.review.reads.calls import Call, Calls
from redraft.review.reads.heap import Entries
from redraft.review.reads.program import VERSION, Step
from redraft.review.reads.values import (
    NOTHING,
    NULL,
    OTHER,
    Box,
    Cell,
    Function,
    Holder,
    Items,
    Known,
    Site,
    UnclearError,
    Value,
    is_state,
    key_of,
    known,
    one,
    union,
)

_IGNORED = """NOP RESUME EXTENDED_ARG PRECALL COPY_FREE_VARS DELETE_DEREF GET_AWAITABLE SETUP_ANNOTATIONS
    NOT_TAKEN"""
# These cannot look inside what they take from the stack.
_BLIND = {0: "POP_TOP POP_ITER END_FOR POP_EXCEPT", 1: "IS_OP RETURN_GENERATOR GET_LEN MATCH_SEQUENCE"}
# These may do anything with what they take. Listed by the number of values that they leave.
_OPAQUE = {
    0: "STORE_GLOBAL DELETE_GLOBAL STORE_NAME DELETE_NAME DELETE_ATTR STORE_SLICE END_ASYNC_FOR",
    1: """COMPARE_OP UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT BINARY_SLICE BUILD_SLICE BUILD_SET LOAD_NAME
        IMPORT_NAME LOAD_ASSERTION_ERROR LOAD_BUILD_CLASS YIELD_VALUE ASYNC_GEN_WRAP GET_AITER CONVERT_VALUE
        GET_YIELD_FROM_ITER FORMAT_WITH_SPEC CALL_INTRINSIC_2 PREP_RERAISE_STAR LOAD_COMMON_CONSTANT
        BUILD_INTERPOLATION BUILD_TEMPLATE""",
    2: """BEFORE_WITH BEFORE_ASYNC_WITH PUSH_EXC_INFO CHECK_EXC_MATCH CHECK_EG_MATCH IMPORT_FROM GET_ANEXT
        WITH_EXCEPT_START LOAD_SPECIAL""",
}
_LEAVES = {name: count for count, names in _OPAQUE.items() for name in names.split()}
_BLINDLY_LEAVES = {name: count for count, names in _BLIND.items() for name in names.split()}
_ALIASES = {
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": "LOAD_FAST_LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "UNARY_NOT": "TO_BOOL",
    "LOAD_METHOD": "LOAD_ATTR",
    "FORMAT_SIMPLE": "FORMAT_VALUE",
    "SET_UPDATE": "SET_ADD",
    **dict.fromkeys(_IGNORED.split(), "NOP"),
}
_ADD, _OR, _INPLACE_OR, _SUBSCRIPT, _LIST_TO_TUPLE = 0, 7, 20, 26, 6
_MAX_STRINGS = 32


class Frame:
    """A function's variables, followed by its stack. Each method in capitals is an instruction."""

    def __init__(self, calls: Calls, function: Function, stack: list[Value]) -> None:
        self.calls, self.heap, self.function, self.stack = calls, calls.heap, function, stack
        self.site: Site = ()
        self.keyword_names: tuple[str, ...] = ()

    def execute(self, step: Step) -> None:
        if method := getattr(self, _ALIASES.get(step.name, step.name), None):
            method(step)
        elif step.name in _LEAVES:
            self.opaque(step, _LEAVES[step.name])
        elif step.name in _BLINDLY_LEAVES:
            self.opaque(step, _BLINDLY_LEAVES[step.name], blind=True)
        else:
            raise UnclearError(f"uses the unknown instruction {step.name}")

    def opaque(self, step: Step, leaves: int, blind: bool = False) -> None:
        has_argument = step.opcode >= dis.HAVE_ARGUMENT
        effect = dis.stack_effect(step.opcode, step.arg if has_argument else None)
        taken = self.take(leaves - (1 if step.name == "RETURN_GENERATOR" else effect))
        if not blind:
            self.heap.escape(union(taken))
        self.stack += [OTHER] * leaves

    def take(self, count: int) -> list[Value]:
        taken = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return taken

    def push_callable(self, value: Value) -> None:
        self.stack += [value, NULL] if VERSION >= (3, 13) else [NULL, value]

    def NOP(self, step: Step) -> None:
        pass

    def PUSH_NULL(self, step: Step) -> None:
        self.stack.append(NULL)

    def COPY(self, step: Step) -> None:
        self.stack.append(self.stack[-step.arg])

    def SWAP(self, step: Step) -> None:
        self.stack[-1], self.stack[-step.arg] = self.stack[-step.arg], self.stack[-1]

    def TO_BOOL(self, step: Step) -> None:
        self.stack[-1] = self.heap.measure(self.stack[-1])

    # Variables

    def LOAD_CONST(self, step: Step) -> None:
        self.stack.append(known(step.value))

    def LOAD_GLOBAL(self, step: Step) -> None:
        value = self.calls.live.load_global(self.function.globals.it, step.value)
        (self.push_callable if step.arg & 1 else self.stack.append)(value)

    def LOAD_FAST(self, step: Step) -> None:
        self.stack.append(self.stack[step.arg])

    def STORE_FAST(self, step: Step) -> None:
        self.stack[step.arg] = self.stack.pop()

    def DELETE_FAST(self, step: Step) -> None:
        self.stack[step.arg] = NOTHING

    def LOAD_FAST_AND_CLEAR(self, step: Step) -> None:
        self.LOAD_FAST(step)
        self.DELETE_FAST(step)

    def LOAD_FAST_LOAD_FAST(self, step: Step) -> None:
        self.stack += [self.stack[step.arg >> 4], self.stack[step.arg & 15]]

    def STORE_FAST_LOAD_FAST(self, step: Step) -> None:
        self.stack[step.arg >> 4] = self.stack.pop()
        self.stack.append(self.stack[step.arg & 15])

    def STORE_FAST_STORE_FAST(self, step: Step) -> None:
        self.stack[step.arg >> 4] = self.stack.pop()
        self.stack[step.arg & 15] = self.stack.pop()

    def MAKE_CELL(self, step: Step) -> None:
        cell = Cell(self.site)
        self.heap.learn(cell, self.stack[step.arg])
        self.stack[step.arg] = one(cell)

    def cells(self, slot: int) -> list[Cell]:
        cells = [atom for atom in self.stack[slot] if isinstance(atom, Cell)]
        if not cells or len(cells) < len(self.stack[slot]):
            raise UnclearError("uses a closure in an unknown way")
        return cells

    def LOAD_DEREF(self, step: Step) -> None:
        self.stack.append(union(map(self.heap.recall, self.cells(step.arg))))

    def STORE_DEREF(self, step: Step) -> None:
        value = self.stack.pop()
        for cell in self.cells(step.arg):
            self.heap.learn(cell, self.heap.escape(value, "stores the state") if cell.live else value)

    # Attributes and items

    def LOAD_ATTR(self, step: Step) -> None:
        value = self.calls.attribute(self.stack.pop(), step.value)
        for_call = step.name == "LOAD_METHOD" or (VERSION >= (3, 12) and step.arg & 1)
        (self.push_callable if for_call else self.stack.append)(value)

    def LOAD_SUPER_ATTR(self, step: Step) -> None:
        (self.push_callable if step.arg & 1 else self.stack.append)(self.heap.escape(union(self.take(3))))

    def STORE_ATTR(self, step: Step) -> None:
        value, target = self.take(2)
        self.heap.set_field(target, known(step.value), value)

    def BINARY_SUBSCR(self, step: Step) -> None:
        self.stack.append(self.heap.get_item(*self.take(2)))

    def STORE_SUBSCR(self, step: Step) -> None:
        value, container, key = self.take(3)
        self.heap.set_item(container, key, value)

    def DELETE_SUBSCR(self, step: Step) -> None:
        self.heap.delete_item(*self.take(2))

    def CONTAINS_OP(self, step: Step) -> None:
        key, container = self.take(2)
        self.heap.escape(key)
        for atom in container:
            if isinstance(atom, Box):
                self.heap.look_up(atom, key)
            else:
                self.heap.escape(self.heap.elements(one(atom)))
        self.stack.append(OTHER)

    def BINARY_OP(self, step: Step) -> None:
        left, right = self.take(2)
        if step.arg == _ADD:
            result = self.concatenate([left, right])
        elif step.arg == _SUBSCRIPT:
            result = self.heap.get_item(left, right)
        elif step.arg == _INPLACE_OR and _are_dicts(left):
            for box in left:
                assert isinstance(box, Box)
                self.heap.update(box, right)
            result = left
        elif step.arg == _OR and _are_dicts(left | right):  # Any other operand might define __ror__.
            result = self.heap.merge(left, right, self.site)
        else:
            result = self.heap.escape(left | right)
        self.stack.append(result)

    # Strings, so that a key may be built from constants

    def FORMAT_VALUE(self, step: Step) -> None:
        taken = self.take(2 if step.arg & 4 else 1)
        texts = [a.it for a in taken[0] if isinstance(a, Known) and type(a.it) in (str, int)]
        if not step.arg and len(texts) == len(taken[0]):
            self.stack.append(union(known(str(text)) for text in texts))
        else:
            self.stack.append(self.heap.escape(union(taken), "formats the state"))

    def BUILD_STRING(self, step: Step) -> None:
        self.stack.append(self.concatenate(self.take(step.arg)))

    def concatenate(self, parts: list[Value]) -> Value:
        texts = [""]
        for part in parts:
            ends = [atom.it for atom in part if isinstance(atom, Known) and type(atom.it) is str]
            texts = [start + end for start, end in product(texts, ends)]
            if len(ends) < len(part) or len(texts) > _MAX_STRINGS or any(len(text) > 200 for text in texts):
                return self.heap.escape(union(parts))
        return union(map(known, texts))

    # Tuples, lists and sets

    def BUILD_TUPLE(self, step: Step) -> None:
        self.stack.append(one(Items(tuple(map(self.heap.shallow, self.take(step.arg))))))

    def BUILD_LIST(self, step: Step) -> None:
        self.stack.append(one(Items(tuple(map(self.heap.shallow, self.take(step.arg))), self.site)))

    def only_sequence(self, value: Value) -> tuple[Value, ...] | None:
        return self.heap.sequence(next(iter(value))) if len(value) == 1 else None

    def LIST_EXTEND(self, step: Step) -> None:
        more = self.stack.pop()
        start, end = self.only_sequence(self.stack[-step.arg]), self.only_sequence(more)
        if start is None or end is None:
            self.stack[-step.arg] = self.heap.escape(self.stack[-step.arg] | more, "iterates over the state")
        else:
            self.stack[-step.arg] = one(Items(start + end, self.site))

    def LIST_APPEND(self, step: Step) -> None:
        item = self.stack.pop()
        self.stack[-step.arg] = self.heap.escape(self.stack[-step.arg] | item, "stores the state")

    def SET_ADD(self, step: Step) -> None:
        self.heap.escape(self.stack.pop())

    def LIST_TO_TUPLE(self, step: Step) -> None:
        items = self.only_sequence(self.stack[-1])
        self.stack[-1] = self.heap.escape(self.stack[-1]) if items is None else one(Items(items))

    def CALL_INTRINSIC_1(self, step: Step) -> None:
        if step.arg == _LIST_TO_TUPLE:
            self.LIST_TO_TUPLE(step)
        else:
            self.opaque(step, 1)

    def UNPACK_SEQUENCE(self, step: Step) -> None:
        targets = [NOTHING] * step.arg
        for atom in self.stack.pop():
            items = self.heap.sequence(atom)
            if items is None or len(items) != step.arg:
                items = (self.heap.elements(one(atom)),) * step.arg
            targets = [target | item for target, item in zip(targets, items, strict=True)]
        self.stack += reversed(targets)

    def UNPACK_EX(self, step: Step) -> None:
        self.opaque(step, (step.arg & 255) + (step.arg >> 8) + 1)

    def GET_ITER(self, step: Step) -> None:
        self.stack[-1] = one(Holder("iterator", self.heap.shallow(self.heap.elements(self.stack[-1]))))

    # Dicts

    def build_dict(self, keys: list[Value], values: list[Value]) -> None:
        box = one(Box(self.site, "plain"))
        for key, value in zip(keys, values, strict=True):
            self.heap.set_item(box, key, value)
        self.stack.append(box)

    def BUILD_MAP(self, step: Step) -> None:
        taken = self.take(2 * step.arg)
        self.build_dict(taken[::2], taken[1::2])

    def BUILD_CONST_KEY_MAP(self, step: Step) -> None:
        self.build_dict(list(self.only_sequence(self.stack.pop()) or ()), self.take(step.arg))

    def MAP_ADD(self, step: Step) -> None:
        key, value = self.take(2)
        self.heap.set_item(self.stack[-step.arg], key, value)

    def DICT_UPDATE(self, step: Step) -> None:
        more = self.stack.pop()
        self.stack[-step.arg] = self.heap.merge(self.stack[-step.arg], more, self.site)

    def DICT_MERGE(self, step: Step) -> None:
        if any(map(is_state, self.stack[-1])):
            raise UnclearError("unpacks the state into arguments")
        self.DICT_UPDATE(step)

    # Patterns. The length that a mapping pattern tests follows from the keys that it then reads.

    def MATCH_MAPPING(self, step: Step) -> None:
        self.stack.append(OTHER)

    def MATCH_KEYS(self, step: Step) -> None:
        keys = self.heap.elements(self.stack[-1])
        self.heap.escape(self.heap.get_item(self.stack[-2], keys))
        self.stack.append(OTHER)

    def MATCH_CLASS(self, step: Step) -> None:
        subject, cls, names = self.take(3)
        if step.arg or not self.calls.are_classes(cls):
            self.heap.escape(subject | cls)
        for name in self.heap.elements(names):
            self.heap.escape(self.calls.attribute(subject, key_of(name) or "?"))
        self.stack.append(OTHER)

    # Functions

    def MAKE_FUNCTION(self, step: Step) -> None:
        (code,) = self.stack.pop()
        assert isinstance(code, Known)
        function = Function(code, self.function.globals)
        for flag in (8, 4, 2, 1):
            if step.arg & flag:
                function = self.equip(function, flag, self.stack.pop())
        self.stack.append(one(function))

    def SET_FUNCTION_ATTRIBUTE(self, step: Step) -> None:
        value, (function,) = self.take(2)
        assert isinstance(function, Function)
        self.stack.append(one(self.equip(function, step.arg, value)))

    def equip(self, function: Function, flag: int, value: Value) -> Function:
        items = self.only_sequence(value)
        if flag == 8 and items is not None:
            return replace(function, closure=items)
        if flag == 1 and items is not None:
            return replace(function, defaults=items)
        if flag == 2:
            entries = self.keywords(value)
            return replace(function, keyword_defaults=tuple((k, v) for k, v in entries.items() if k))
        if flag not in (4, 16):
            raise UnclearError("defines a function in an unknown way")
        self.heap.escape(value)  # Annotations, or the function that makes them.
        return function

    def KW_NAMES(self, step: Step) -> None:
        self.keyword_names = step.value

    def CALL_KW(self, step: Step) -> None:
        (names,) = self.stack.pop()
        assert isinstance(names, Known)
        self.keyword_names = names.it
        self.CALL(step)

    def CALL(self, step: Step) -> None:
        callee, *args = (value for value in self.take(step.arg + 2) if value != NULL)
        split = len(args) - len(self.keyword_names)
        keywords: Entries = dict(zip(self.keyword_names, args[split:], strict=True))
        self.keyword_names = ()
        self.stack.append(self.calls.call(callee, Call(self.site, tuple(args[:split]), keywords)))

    def CALL_FUNCTION_EX(self, step: Step) -> None:
        given = self.stack.pop() if step.arg & 1 or VERSION >= (3, 14) else NULL
        keywords = {} if given == NULL else self.keywords(given)
        callee, packed = (value for value in self.take(3) if value != NULL)
        result = NOTHING
        for atom in packed:
            if (args := self.heap.sequence(atom)) is not None:
                result |= self.calls.call(callee, Call(self.site, args, keywords, certain=False))
            else:
                everything = union((callee, one(atom), *keywords.values()))
                result |= self.heap.escape(everything, "passes the state among unknown arguments")
        self.stack.append(result)

    def keywords(self, value: Value) -> Entries:
        box = Box((*self.site, "keywords"), "plain")
        self.heap.update(box, value)
        return dict(self.heap.entries(box))

    # Coroutines

    def awaited(self, value: Value) -> Value:
        return union(
            atom.inner
            if isinstance(atom, Holder) and atom.kind == "coroutine"
            else self.heap.escape(one(atom))
            for atom in value
        )

    def END_SEND(self, step: Step) -> None:
        del self.stack[-2]

    def CLEANUP_THROW(self, step: Step) -> None:
        self.stack += [OTHER, self.awaited(self.take(3)[0])]


def _are_dicts(value: Value) -> bool:
    return all(isinstance(atom, Box) and atom.kind != "model" for atom in value)
