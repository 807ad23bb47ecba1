/** Functions that ONNX lacks, or defines otherwise, from those that it has. */

import { bytesOf, isFloat, kindOf } from "../../../core/dtype.ts";
import type { Builder, Operand, Value } from "../builder.ts";

export const not = (g: Builder, x: Value): Value => g.op("Not", [x]);

export const isNan = (g: Builder, x: Value): Value => g.op("IsNaN", [x]);

export const isBounded = (g: Builder, x: Value): Value =>
  g.op("Less", [g.op("Abs", [x]), Infinity]);

/** Whether any element at all is true. */
export const isAny = (g: Builder, mask: Value): Value =>
  g.cast(g.op("ReduceMax", [g.cast(mask, "uint8")], { keepdims: 0 }), "bool");

export const signBit = (g: Builder, x: Value): Value =>
  isFloat(x.dtype)
    ? g.op("Or", [g.op("Less", [x, 0]), g.op("Less", [g.op("Div", [1, x]), 0])])
    : g.op("Less", [x, 0]);

export const copySign = (g: Builder, x: Value, sign: Value): Value =>
  g.op("Mul", [g.op("Abs", [x]), g.where(signBit(g, sign), g.scalar(-1, x.dtype), 1)]);

/** The factor `x / log(u)` undoes the rounding of `u`, as Kahan showed. */
export function expm1(g: Builder, x: Value): Value {
  const u = g.op("Exp", [x]);
  const plain = g.op("Sub", [u, 1]);
  const small = g.op("Mul", [plain, g.op("Div", [x, g.op("Log", [u])])]);
  const isSmall = g.op("Less", [g.op("Abs", [x]), 1]);
  return g.where(g.op("Equal", [u, 1]), x, g.where(isSmall, small, plain));
}

/** Likewise. */
export function log1p(g: Builder, x: Value): Value {
  const u = g.op("Add", [x, 1]);
  const plain = g.op("Log", [u]);
  const small = g.op("Mul", [plain, g.op("Div", [x, g.op("Sub", [u, 1])])]);
  const isSmall = g.op("Less", [g.op("Abs", [x]), 1]);
  return g.where(g.op("Equal", [u, 1]), x, g.where(isSmall, small, plain));
}

export function logAddExp(g: Builder, a: Value, b: Operand): Value {
  const gap = g.where(g.op("Equal", [a, b]), 0, g.op("Abs", [g.op("Sub", [a, b])]));
  return g.op("Add", [g.op("Max", [a, b]), log1p(g, g.op("Exp", [g.op("Neg", [gap])]))]);
}

export function hypot(g: Builder, a: Value, b: Value): Value {
  const sides = [a, b].map((x) => g.op("Abs", [x]));
  const [long, short] = ["Max", "Min"].map((type) => g.op(type, sides));
  const ratio = g.where(g.op("Equal", [long, 0]), 0, g.op("Div", [short, long]));
  const length = g.op("Mul", [long, g.op("Sqrt", [g.op("Add", [g.op("Mul", [ratio, ratio]), 1])])]);
  return g.where(g.op("Or", [g.op("IsInf", [a]), g.op("IsInf", [b])]), Infinity, length);
}

export function binade(g: Builder, x: Value): Value {
  const most = x.dtype === "float64" ? 2 ** 1022 : 2 ** 126;
  const size = g.op("Max", [g.op("Min", [g.op("Abs", [x]), most]), 1 / most]);
  const nearest = g.op("Pow", [2, g.op("Round", [g.op("Div", [g.op("Log", [size]), Math.LN2])])]);
  return g.where(g.op("Less", [size, nearest]), g.op("Div", [nearest, 2]), nearest);
}

export function atan2(g: Builder, y: Value, x: Value): Value {
  const [rise, run] = [y, x].map((side) => g.op("Abs", [side]));
  const slope = g.where(g.op("Equal", [rise, run]), g.op("Sign", [rise]), g.op("Div", [rise, run]));
  const acute = g.op("Atan", [slope]);
  return copySign(g, g.where(signBit(g, x), g.op("Sub", [Math.PI, acute]), acute), y);
}

const signsDiffer = (g: Builder, a: Value, b: Value): Value =>
  g.op("Xor", [g.op("Less", [a, 0]), g.op("Less", [b, 0])]);

function floatDivision(g: Builder, a: Value, b: Value): [Value, Value] {
  const rest = g.op("Mod", [a, b], { fmod: 1 });
  const isShort = g.op("And", [not(g, g.op("Equal", [rest, 0])), signsDiffer(g, rest, b)]);
  const whole = g.op("Round", [g.op("Div", [g.op("Sub", [a, rest]), b])]);
  const floored = g.op("Sub", [whole, g.cast(isShort, a.dtype)]);
  const isRegular = g.op("And", [not(g, isNan(g, rest)), isBounded(g, b)]);
  return [
    g.where(isRegular, floored, g.op("Floor", [g.op("Div", [a, b])])),
    g.where(isShort, g.op("Add", [rest, b]), rest),
  ];
}

/** The quotient, rounded down, and the remainder. ONNX truncates, and traps on 0 and on overflow. */
export function division(g: Builder, a: Value, b: Value): [Value, Value] {
  if (isFloat(a.dtype)) return floatDivision(g, a, b);
  const isZero = g.op("Equal", [b, 0]);
  const negates = kindOf(a.dtype) === "signed" ? g.op("Equal", [b, -1]) : isZero;
  const divisor = g.where(g.op("Or", [isZero, negates]), 1, b);
  const rest = g.op("Mod", [a, divisor]);
  const isShort = g.op("And", [not(g, g.op("Equal", [rest, 0])), signsDiffer(g, a, b)]);
  const floored = g.op("Sub", [g.op("Div", [a, divisor]), g.cast(isShort, a.dtype)]);
  return [g.where(isZero, 0, g.where(negates, g.op("Neg", [a]), floored)), rest];
}

/** Integers go by squaring, since ONNX Runtime would round them through float64. */
export function power(g: Builder, base: Value, exponent: Value): Value {
  if (isFloat(base.dtype)) return g.op("Pow", [base, exponent]);
  const isInverse = g.op("Less", [exponent, 0]);
  const parity = (x: Value) => g.op("BitwiseAnd", [x, 1]);
  const ones = g.op("Expand", [
    g.scalar(1, base.dtype),
    g.op("Shape", [g.op("Mul", [base, exponent])]),
  ]);
  const [result] = g.loop(
    [ones, base, g.where(isInverse, parity(exponent), exponent)],
    ([, , left]) => isAny(g, g.op("Less", [0, left])),
    ([total, factor, left]) => [
      g.where(g.cast(parity(left), "bool"), g.op("Mul", [total, factor]), total),
      g.op("Mul", [factor, factor]),
      g.op("Div", [left, 2]),
    ],
  );
  const vanishes = g.op("And", [isInverse, not(g, g.op("Equal", [g.op("Abs", [base]), 1]))]);
  return g.where(vanishes, 0, result);
}

/** ONNX shifts only unsigned integers, and by less than their width. */
export function shift(g: Builder, x: Value, by: Value, direction: "LEFT" | "RIGHT"): Value {
  const [bits, count] = [x, by].map((each) => g.cast(each, "uint64"));
  const fits = g.op("Less", [count, 8 * bytesOf(x.dtype)]);
  const shifted = (y: Value) =>
    g.where(fits, g.op("BitShift", [y, g.where(fits, count, 0)], { direction }), 0);
  if (direction === "LEFT") return shifted(bits);
  const signs = g.op("Neg", [g.cast(g.op("Less", [x, 0]), "uint64")]);
  return g.op("BitwiseXor", [shifted(g.op("BitwiseXor", [bits, signs])), signs]);
}
