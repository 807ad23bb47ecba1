/** Writes the methods behind Python's operators. They are spelled out so that type checkers see them. */

import { moduleSource } from "./source.ts";

const unary = { neg: "negative", pos: "positive", abs: "abs", invert: "bitwise_invert" };

/** These also have a reflected and an in-place form. */
const arithmetic = {
  add: "add",
  sub: "subtract",
  mul: "multiply",
  truediv: "divide",
  floordiv: "floor_divide",
  mod: "remainder",
  pow: "pow",
  matmul: "matmul",
  and: "bitwise_and",
  or: "bitwise_or",
  xor: "bitwise_xor",
  lshift: "bitwise_left_shift",
  rshift: "bitwise_right_shift",
};

const comparisons = {
  lt: "less",
  le: "less_equal",
  gt: "greater",
  ge: "greater_equal",
  eq: "equal",
  ne: "not_equal",
};

const head = `class Operators(Handle, Generic[Result]):
    """A subclass says how it runs the op that an operator names."""

    __slots__ = ()

    def _unary(self, op: str) -> Result:
        raise NotImplementedError

    def _binary(self, op: str, other: Any, reflected: bool) -> Result:
        raise NotImplementedError

    def _in_place(self, op: str, other: Any) -> Result:
        raise NotImplementedError

    def __divmod__(self, other: Any) -> tuple[Result, Result]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Result, Result]:
        return self.__rfloordiv__(other), self.__rmod__(other)`;

function method(name: string, call: string): string {
  const other = call.includes("other") ? ", other: Any" : "";
  // `object` promises a bool for these.
  const excuse = ["eq", "ne"].includes(name) ? "  # type: ignore[override]" : "";
  return `    def __${name}__(self${other}) -> Result:${excuse}\n        return self.${call}`;
}

export function operatorModule(): string {
  const methods = [
    ...Object.entries(unary).map(([name, op]) => method(name, `_unary("${op}")`)),
    ...Object.entries({ ...comparisons, ...arithmetic }).map(([name, op]) =>
      method(name, `_binary("${op}", other, False)`),
    ),
    ...Object.entries(arithmetic).flatMap(([name, op]) => [
      method(`r${name}`, `_binary("${op}", other, True)`),
      method(`i${name}`, `_in_place("${op}", other)`),
    ]),
  ];
  return moduleSource(
    "The op that each of Python's operators runs.",
    ["from typing import Any, Generic, TypeVar", "", "from ._handle import Handle"],
    ['Result = TypeVar("Result")', [head, ...methods].join("\n\n")],
  );
}
