"""Walks every path through a function's bytecode, exceptions included, until nothing new turns up."""

from __future__ import annotations

from redraft.review.reads.calls import Calls
from redraft.review.reads.frame import Frame
from redraft.review.reads.program import VERSION, Step, decode
from redraft.review.reads.values import NOTHING, OTHER, Function, UnclearError, Value, known, union

_ALWAYS_JUMPS = frozenset({"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"})


def run(calls: Calls, function: Function, arguments: list[Value]) -> Value:
    """Return all that a call may return."""
    return _Flow(calls, function, arguments).run()


class _Flow:
    def __init__(self, calls: Calls, function: Function, arguments: list[Value]) -> None:
        self.calls, self.function = calls, function
        if function.code not in calls.programs:
            calls.programs[function.code] = decode(function.body)
        self.program = calls.programs[function.code]
        unset = [NOTHING] * (self.program.slots - len(arguments) - len(function.closure))
        self.states = {0: [*arguments, *unset, *function.closure]}  # The variables, then the stack.
        self.pending = {0}
        self.result = NOTHING

    def run(self) -> Value:
        while self.pending:
            at = min(self.pending)
            self.pending.remove(at)
            self.block(at)
        return self.result

    def reach(self, at: int, state: list[Value]) -> None:
        old = self.states.get(at)
        new = (
            list(state) if old is None else [a if a is b else a | b for a, b in zip(old, state, strict=True)]
        )
        if new != old:
            self.states[at] = new
            self.pending.add(at)

    def block(self, at: int) -> None:
        frame = Frame(self.calls, self.function, list(self.states[at]))
        code = id(self.function.body)
        while True:
            step = self.program.steps[at]
            frame.site = code, at
            if handler := step.handler:
                kept = frame.stack[: self.program.slots + handler.keeps]
                self.reach(handler.target, kept + [OTHER] * handler.pushes)
            try:
                self.calls.spend()
                if not self.execute(frame, step):
                    return
            except UnclearError as error:
                error.where = error.where or f"{self.function.body.co_name}, line {step.line}"
                raise
            at += 1
            if at in self.program.joins:
                return self.reach(at, frame.stack)

    def execute(self, frame: Frame, step: Step) -> bool:
        """Perform one step, and say whether the next one may follow it."""
        if step.target is not None:
            return self.jump(frame, step, step.target)
        if step.name in ("RETURN_VALUE", "RETURN_CONST"):
            self.result |= frame.stack.pop() if step.name == "RETURN_VALUE" else known(step.value)
        elif step.name == "RAISE_VARARGS":
            frame.heap.escape(union(frame.take(step.arg)))
        elif step.name != "RERAISE":
            frame.execute(step)
            return True
        return False

    def jump(self, frame: Frame, step: Step, target: int) -> bool:
        stack, heap, name = frame.stack, frame.heap, step.name
        if name in _ALWAYS_JUMPS:
            self.reach(target, stack)
            return False
        if name.startswith("POP_JUMP_"):
            tested = stack.pop()
            if not name.endswith("_NONE"):
                heap.measure(tested)
            self.reach(target, stack)
        elif name in ("JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP"):
            self.reach(target, stack)
            heap.measure(stack.pop())
        elif name == "FOR_ITER":
            self.reach(target, stack[:-1] if VERSION == (3, 11) else [*stack, OTHER])
            stack.append(heap.elements(stack[-1]))
        elif name == "SEND":
            heap.escape(stack.pop())
            self.reach(target, [*(stack[:-1] if VERSION == (3, 11) else stack), frame.awaited(stack[-1])])
            stack.append(OTHER)
        else:
            raise UnclearError(f"uses the unknown instruction {name}")
        return True
