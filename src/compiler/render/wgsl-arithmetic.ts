/**
 * WGSL's expressions. It has only 32-bit numbers: narrower integers are held extended and wrapped
 * after each step, and wider numbers are pairs of words.
 */

import { bytesOf, type DType, isFloat, kindOf } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Literal, Operator, Source } from "../loop/ir.ts";
import { registerName } from "./c-family.ts";
import type { WordFunction } from "./wgsl-words.ts";

/** A word that is 0, though the shader compiler cannot know it. */
export const hiddenZero = "hidden_zero()";

/** Each declares a function, and gives its name. */
export interface Helpers {
  words(name: WordFunction): string;
  softFloat(operator: Operator, operands: readonly DType[], result: DType): string;
}

const isWide = (dtype: DType): boolean => bytesOf(dtype) === 8;
const isSigned = (dtype: DType): boolean => kindOf(dtype) === "signed";

export function wgslType(dtype: DType): string {
  if (isWide(dtype)) return "vec2u";
  if (dtype === "bool") return "bool";
  return isFloat(dtype) ? "f32" : isSigned(dtype) ? "i32" : "u32";
}

function literal({ value, dtype }: Literal): string {
  const tensor = HostTensor.of(dtype, [], [value]);
  const bytes = Buffer.from(tensor.bytes);
  if (isWide(dtype)) return `vec2u(${bytes.readUInt32LE(0)}, ${bytes.readUInt32LE(4)})`;
  const [held] = tensor.values() as (number | bigint | boolean)[];
  if (typeof held === "boolean") return `${held}`;
  if (typeof held === "bigint" || !isFloat(dtype)) return `${wgslType(dtype)}(${held})`;
  // WGSL refuses a constant that is not finite, and may drop the sign of a zero.
  if (!Number.isFinite(held) || Object.is(held, -0))
    return `bitcast<f32>(${bytes.readUInt32LE(0)}u | ${hiddenZero})`;
  return `f32(${held.toExponential()})`;
}

export const wgslSource = (source: Source): string =>
  "value" in source ? literal(source) : registerName(source);

/** The low bits of a word, as an integer of `dtype`. */
export function wrapped(word: string, dtype: DType): string {
  const [type, spare] = [wgslType(dtype), 32 - 8 * bytesOf(dtype)];
  return spare === 0 ? `${type}(${word})` : `((${type}(${word}) << ${spare}) >> ${spare})`;
}

function convert(a: string, from: DType, to: DType): string {
  if (isFloat(from) || isFloat(to)) return `${wgslType(to)}(${a})`;
  if (!isWide(to)) return wrapped(isWide(from) ? `${a}.x` : a, to);
  return isWide(from) ? a : `vec2u(u32(${a}), ${isSigned(from) ? `u32(${a} >> 31)` : 0})`;
}

const infix: Partial<Record<Operator, string>> = {
  add: "+",
  subtract: "-",
  multiply: "*",
  divide: "/",
  remainder: "%",
  and: "&",
  or: "|",
  xor: "^",
};

const comparisons: Partial<Record<Operator, string>> = { equal: "==", less: "<", lessEqual: "<=" };

/** The same float, though the shader compiler cannot know it. */
const hidden = (x: string, flipped = ""): string =>
  `bitcast<f32>(bitcast<u32>(${x}) ^ ${hiddenZero}${flipped})`;

/**
 * Shader compilers assume that there is no NaN, and cancel as if floats were real numbers:
 * `(x + y) - y`, `x * (1 / x)`, `-x + x`. So they are not shown both sides of an inverse.
 */
function onFloats(operator: Operator, [a, b, c]: readonly string[]): string | undefined {
  if (operator === "equal" && a === b) return `(bitcast<u32>(${a}) & 0x7fffffff) <= 0x7f800000`;
  if (operator === "subtract" || operator === "divide")
    return hidden(`${hidden(a)} ${infix[operator]} ${b}`);
  if (operator === "negate") return hidden(a, " ^ 0x80000000");
  if (operator === "multiplyAdd") return `fma(${a}, ${b}, ${c})`;
  if (operator === "sqrt") return `sqrt(${a})`;
  const sign = infix[operator] ?? comparisons[operator];
  return sign && `${a} ${sign} ${b}`;
}

function onBools(operator: Operator, [a, b]: readonly string[]): string | undefined {
  if (operator === "not") return `!${a}`;
  const sign = operator === "xor" ? "!=" : (infix[operator] ?? comparisons[operator]);
  return sign && `${a} ${sign} ${b}`;
}

function onIntegers(
  operator: Operator,
  [a, b, c]: readonly string[],
  dtype: DType,
): string | undefined {
  if (operator in comparisons) return `${a} ${comparisons[operator]} ${b}`;
  const others: Partial<Record<Operator, string>> = {
    negate: `0 - ${a}`,
    not: `~${a}`,
    shiftLeft: `${a} << u32(${b})`,
    shiftRight: `${a} >> u32(${b})`,
    multiplyAdd: `${a} * ${b} + ${c}`,
  };
  const exact = operator in infix ? `${a} ${infix[operator]} ${b}` : others[operator];
  return exact && bytesOf(dtype) < 4 ? wrapped(exact, dtype) : exact;
}

function onWords(
  operator: Operator,
  [a, b, c]: readonly string[],
  dtype: DType,
  { words }: Helpers,
): string | undefined {
  const sign = isSigned(dtype) ? "Signed" : "Unsigned";
  const call = (name: WordFunction, ...operands: string[]) =>
    `${words(name)}(${operands.join(", ")})`;
  const forms: Partial<Record<Operator, () => string>> = {
    add: () => call("add64", a, b),
    subtract: () => call("subtract64", a, b),
    negate: () => call("subtract64", "vec2u()", a),
    multiply: () => call("multiply64", a, b),
    multiplyAdd: () => call("add64", call("multiply64", a, b), c),
    divide: () => call(`divide${sign}64`, a, b),
    and: () => `${a} & ${b}`,
    or: () => `${a} | ${b}`,
    xor: () => `${a} ^ ${b}`,
    not: () => `~${a}`,
    shiftLeft: () => call("shiftLeft64", a, `${b}.x`),
    shiftRight: () => call(`shiftRight${sign}64`, a, `${b}.x`),
    leadingZeros: () => call("leadingZeros64", a),
    equal: () => `all(${a} == ${b})`,
    less: () => call(`less${sign}64`, a, b),
    lessEqual: () => `!${call(`less${sign}64`, b, a)}`,
  };
  return forms[operator]?.();
}

export function wgslExpression(
  operator: Operator,
  operands: readonly Source[],
  result: DType,
  helpers: Helpers,
): string {
  const [texts, dtypes] = [operands.map(wgslSource), operands.map(({ dtype }) => dtype)];
  const [[a, b, c], [dtype]] = [texts, dtypes];
  if (operator === "select") return `select(${c}, ${b}, ${a})`;
  if (operator === "reinterpret") return isWide(result) ? a : `bitcast<${wgslType(result)}>(${a})`;
  if (operator === "least" || operator === "greatest") {
    const pair = operator === "least" ? operands : operands.toReversed();
    return `select(${b}, ${a}, ${wgslExpression("less", pair, "bool", helpers)})`;
  }
  if ([dtype, result].some(isWide) && [dtype, result].some(isFloat))
    return `${helpers.softFloat(operator, dtypes, result)}(${texts.join(", ")})`;
  if (operator === "convert") return convert(a, dtype, result);
  const text = isWide(dtype)
    ? onWords(operator, texts, dtype, helpers)
    : isFloat(dtype)
      ? onFloats(operator, texts)
      : dtype === "bool"
        ? onBools(operator, texts)
        : onIntegers(operator, texts, dtype);
  if (!text) throw new Error(`WGSL has no ${operator} for ${dtype}`);
  return text;
}
