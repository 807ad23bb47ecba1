/** Elementwise ops. ONNX does not promote, so each first converts its operands. */

import { isFloat, isInteger, promote } from "../../../core/dtype.ts";
import type { Builder, Value } from "../builder.ts";
import { type Args, type Form, type Forms, working } from "../form.ts";
import { full } from "../movement.ts";
import { dimsOf } from "../sizes.ts";
import {
  atan2,
  binade,
  copySign,
  division,
  expm1,
  hypot,
  isBounded,
  isNan,
  log1p,
  logAddExp,
  not,
  power,
  shift,
  signBit,
} from "./maths.ts";

type Unary = (g: Builder, x: Value) => Value;
type Binary = (g: Builder, x1: Value, x2: Value) => Value;

const unary =
  (how: string | Unary): Form =>
  (g, { x, dtype }: Args) =>
    typeof how === "string" ? g.op(how, [working(g, x, dtype)]) : how(g, working(g, x, dtype));

const binary =
  (how: string | Binary): Form =>
  (g, { x1, x2, dtype }: Args) => {
    const [a, b] = [x1, x2].map((x) => working(g, x, dtype));
    return typeof how === "string" ? g.op(how, [a, b]) : how(g, a, b);
  };

const rounding = (how: Unary) => unary((g, x) => (isFloat(x.dtype) ? how(g, x) : x));

const classifier =
  (test: Unary, ofIntegers: boolean): Form =>
  (g, { x }: Args) =>
    isFloat(x.dtype) ? test(g, working(g, x, x.dtype)) : full(g, dimsOf(g, x), ofIntegers, "bool");

const bitwise = (type: string) =>
  binary((g, a, b) => g.op(a.dtype === "bool" ? type : `Bitwise${type}`, [a, b]));

function compared(g: Builder, type: string, x1: Value, x2: Value): Value {
  const dtype = promote(x1.dtype, x2.dtype);
  if (!isInteger(x1.dtype) || !isInteger(x2.dtype) || isInteger(dtype))
    return g.op(type, [working(g, x1, dtype), working(g, x2, dtype)]);
  // A uint64 and a signed integer, which float64 would round.
  const isNegative = g.op("Less", [x1.dtype === "uint64" ? x2 : x1, 0]);
  const moved = (x: Value) =>
    g.where(isNegative, Number(x.dtype === "uint64"), g.cast(x, "uint64"));
  return g.op(type, [moved(x1), moved(x2)]);
}

function powerBy(g: Builder, x: Value, exponent: number): Value {
  if (![1, 2, 3, 4].includes(exponent)) return power(g, x, g.scalar(exponent, x.dtype));
  return exponent === 1 ? x : g.op("Mul", [powerBy(g, x, exponent - 1), x]);
}

const sameName = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal";
const alsoSameName = "Sigmoid Sin Sinh Sqrt Tan Tanh";

export const elementwise: Forms = {
  ...Object.fromEntries(
    `${sameName} ${alsoSameName}`.split(" ").map((type) => [type.toLowerCase(), unary(type)]),
  ),
  negative: unary("Neg"),
  sign: unary((g, x) =>
    isFloat(x.dtype) ? g.where(isNan(g, x), x, g.op("Sign", [x])) : g.op("Sign", [x]),
  ),
  square: unary((g, x) => g.op("Mul", [x, x])),
  rsqrt: unary((g, x) => g.op("Reciprocal", [g.op("Sqrt", [x])])),
  expm1: unary(expm1),
  binade: unary(binade),
  log1p: unary(log1p),
  log2: unary((g, x) => g.op("Div", [g.op("Log", [x]), Math.LN2])),
  log10: unary((g, x) => g.op("Div", [g.op("Log", [x]), Math.LN10])),
  erfc: unary((g, x) => g.op("Sub", [1, g.op("Erf", [x])])),
  softplus: unary((g, x) => logAddExp(g, x, 0)),
  sigmoid_slope: unary((g, x) => {
    const small = g.op("Exp", [g.op("Neg", [g.op("Abs", [x])])]);
    return g.op("Div", [small, powerBy(g, g.op("Add", [small, 1]), 2)]);
  }),
  relu: unary((g, x) => (isFloat(x.dtype) ? g.op("Relu", [x]) : g.op("Max", [x, 0]))),
  imag: (g, { x, dtype }: Args) => full(g, dimsOf(g, x), 0, dtype),

  floor: rounding((g, x) => g.op("Floor", [x])),
  ceil: rounding((g, x) => g.op("Ceil", [x])),
  round: rounding((g, x) => g.op("Round", [x])),
  trunc: rounding((g, x) => g.where(g.op("Less", [x, 0]), g.op("Ceil", [x]), g.op("Floor", [x]))),

  isnan: classifier(isNan, false),
  isinf: classifier((g, x) => g.op("IsInf", [x]), false),
  isfinite: classifier(isBounded, true),
  signbit: (g, { x }: Args) => signBit(g, working(g, x, x.dtype)),

  add: binary("Add"),
  subtract: binary("Sub"),
  multiply: binary("Mul"),
  divide: binary("Div"),
  maximum: binary("Max"),
  minimum: binary("Min"),
  div_no_nan: binary((g, a, b) => g.where(g.op("Equal", [b, 0]), 0, g.op("Div", [a, b]))),
  floor_divide: binary((g, a, b) => division(g, a, b)[0]),
  remainder: binary((g, a, b) => division(g, a, b)[1]),
  pow: binary(power),
  pow_by: (g, { x, exponent, dtype }: Args<{ exponent: number }>) =>
    powerBy(g, working(g, x, dtype), exponent),
  atan2: binary(atan2),
  copysign: binary(copySign),
  hypot: binary(hypot),
  logaddexp: binary(logAddExp),

  equal: (g, { x1, x2 }: Args) => compared(g, "Equal", x1, x2),
  not_equal: (g, { x1, x2 }: Args) => not(g, compared(g, "Equal", x1, x2)),
  less: (g, { x1, x2 }: Args) => compared(g, "Less", x1, x2),
  less_equal: (g, { x1, x2 }: Args) => compared(g, "LessOrEqual", x1, x2),
  greater: (g, { x1, x2 }: Args) => compared(g, "Less", x2, x1),
  greater_equal: (g, { x1, x2 }: Args) => compared(g, "LessOrEqual", x2, x1),

  logical_and: binary("And"),
  logical_or: binary("Or"),
  logical_xor: binary("Xor"),
  logical_not: unary("Not"),
  bitwise_and: bitwise("And"),
  bitwise_or: bitwise("Or"),
  bitwise_xor: bitwise("Xor"),
  bitwise_invert: unary((g, x) => g.op(x.dtype === "bool" ? "Not" : "BitwiseNot", [x])),
  bitwise_left_shift: binary((g, x, by) => shift(g, x, by, "LEFT")),
  bitwise_right_shift: binary((g, x, by) => shift(g, x, by, "RIGHT")),

  where: (g, { condition, x1, x2, dtype }: Args<{ condition: Value }>) =>
    g.where(condition, g.cast(x1, dtype), g.cast(x2, dtype)),
  undefined_where(g, args: Args<{ condition: Value; tolerance: Value }>) {
    const [x, tolerance] = [args.x, args.tolerance].map((each) => working(g, each, args.dtype));
    const isNegligible = g.op("LessOrEqual", [g.op("Abs", [x]), tolerance]);
    return g.where(args.condition, g.where(isNegligible, g.scalar(0, x.dtype), Number.NaN), x);
  },
};
