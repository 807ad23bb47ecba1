/** Writes a tensor's operators and plain methods. They are spelled out so that type checkers see them. */

import type { Offered } from "../offered.ts";
import { methods as methodNames } from "./numpy.ts";
import { parameters } from "./ops.ts";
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

    def _call(self, function: str, *args: Any, **kwargs: Any) -> Result:
        """Calls the namespace's function of that name, with this tensor first."""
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

function opMethod(op: Offered): string {
  const declared = parameters(op).filter((text, at) => at > 0 && text !== "/");
  const names = declared.filter((text) => text !== "*").map((text) => text.split(":")[0]);
  return [
    ...(names.length > 0 ? ["    @hinted"] : []),
    `    def ${op.name}(${["self", ...declared]}) -> Result:`,
    `        """\`tw.${op.name}\` of this tensor."""`,
    `        return self._call(${[`"${op.name}"`, ...names.map((name) => `${name}=${name}`)]})`,
  ].join("\n");
}

export function operatorModule(offered: readonly Offered[]): string {
  const methods = [
    ...Object.entries(unary).map(([name, op]) => method(name, `_unary("${op}")`)),
    ...Object.entries({ ...comparisons, ...arithmetic }).map(([name, op]) =>
      method(name, `_binary("${op}", other, False)`),
    ),
    ...Object.entries(arithmetic).flatMap(([name, op]) => [
      method(`r${name}`, `_binary("${op}", other, True)`),
      method(`i${name}`, `_in_place("${op}", other)`),
    ]),
    ...offered.filter((op) => op.namespace === "" && methodNames.includes(op.name)).map(opMethod),
  ];
  return moduleSource(
    "The op that each of Python's operators runs, and the methods that are just an op.",
    [
      "from collections.abc import Sequence",
      "from typing import Any, Generic, TypeVar",
      "",
      "from ._dtypes import DTypeLike",
      "from ._handle import Handle",
      "from ._hints import hinted",
    ],
    ['Result = TypeVar("Result")', [head, ...methods].join("\n\n")],
  );
}
