/** Works out ops on small tensors while importing, so that shape arithmetic becomes formulas. */

import { integerRange, isComplex, isFloat, isInteger } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import {
  allAxes,
  elementCount,
  isKnown,
  normalizeAxis,
  padShape,
  type Shape,
} from "../../core/shape.ts";
import type { KnownSpec } from "../../core/spec.ts";
import type { Attrs, Signature } from "../../ir/graph.ts";
import { findOp } from "../../ops/registry.ts";
import { combined, isModest } from "../../ops/size-formulas.ts";
import { stridesOf } from "../../storage/checkpoints/filling.ts";
import {
  choose,
  greatest,
  isEqual,
  isLess,
  least,
  minus,
  over,
  plus,
  productOf,
  times,
} from "./sizes.ts";
import { type Element, isFormula, mostElements, type Size, Small } from "./small.ts";

/** The result's elements, or nothing if the op must run after all. */
type Rule = (
  inputs: readonly Small[],
  output: KnownSpec,
  attrs: Attrs,
) => readonly (Element | undefined)[] | undefined;

/** Fills `shape` with what `element` gives for each index. */
function tabulate<T>(shape: Shape, element: (index: number[]) => T): T[] {
  const strides = stridesOf(shape);
  return allAxes(elementCount(shape)).map((at) =>
    element(shape.map((size, axis) => Math.floor(at / strides[axis]) % size)),
  );
}

const elementAt = ({ shape, elements }: Small, index: readonly number[]): Element =>
  elements[index.reduce((flat, at, axis) => flat * shape[axis] + at, 0)];

function spread(x: Small, shape: Shape): Element[] {
  const aligned = new Small(x.dtype, padShape(x.shape, shape.length), x.elements);
  return tabulate(shape, (index) =>
    elementAt(
      aligned,
      index.map((at, axis) => at % aligned.shape[axis]),
    ),
  );
}

/** `onSizes` is for integers and bools, which it must not wrap, and `onFloats` for doubles. */
function elementwise(
  onSizes: ((...sizes: Size[]) => Size) | null,
  onFloats?: (...numbers: number[]) => number | boolean,
): Rule {
  return (inputs, { shape }) => {
    const [{ dtype }, columns] = [inputs[inputs.length - 1], inputs.map((x) => spread(x, shape))];
    const isPlain = inputs.slice(-2).every((x) => x.dtype === dtype);
    if (!isPlain || columns.flat().some((x) => typeof x === "bigint")) return undefined;
    return columns[0].map((_, at) => {
      const operands = columns.map((column) => column[at] as Size);
      if (!isFloat(dtype)) return onSizes?.(...operands);
      return onFloats && !operands.some(isFormula)
        ? Number(onFloats(...(operands as number[])))
        : undefined;
    });
  };
}

const unchanged: Rule = ([x]) => x.elements;

const not = (holds: Size): Size => minus(1, holds);

const rules: Readonly<Record<string, Rule>> = {
  constant: (_, __, { value }) => Small.from(value as HostTensor).elements,
  identity: unchanged,
  reshape: unchanged,
  expand_dims: unchanged,
  squeeze: unchanged,
  astype([x], { dtype }) {
    if (dtype === "bool")
      return x.elements.map((e) =>
        isFormula(e) ? not(isEqual(e as Size, 0)) : Number(Number(e) !== 0),
      );
    if (x.elements.some((e) => typeof e === "bigint")) return undefined;
    return isInteger(dtype)
      ? x.elements.map((e) => (typeof e === "number" ? Math.trunc(e) + 0 : e))
      : x.elements;
  },
  broadcast_to: ([x], { shape }) => spread(x, shape),
  permute_dims([x], { shape }, { axes }) {
    const order = (axes as number[]).map((axis) => normalizeAxis(axis, shape.length));
    return tabulate(shape, (index) =>
      elementAt(
        x,
        order.map((_, axis) => index[order.indexOf(axis)]),
      ),
    );
  },
  concat: (inputs, { shape, dtype }, { axis }) =>
    normalizeAxis(axis as number, shape.length) === 0 && inputs.every((x) => x.dtype === dtype)
      ? inputs.flatMap(({ elements }) => elements)
      : undefined,
  take: ([x, indices]) =>
    x.shape.length === 1
      ? indices.elements.map((at) => (typeof at === "number" ? x.elements.at(at) : undefined))
      : undefined,
  slice([x], { shape }, attrs) {
    const [axis, ...others] = (attrs.axes as number[]).map((at) => normalizeAxis(at, shape.length));
    if (axis === undefined || others.length > 0) return undefined;
    const kept = findOp("slice").sizes?.([allAxes(x.shape[axis])], attrs) as number[];
    return tabulate(shape, (index) => elementAt(x, index.with(axis, kept[index[axis]])));
  },
  arange: (_, { shape, dtype }, { start, stop, step }) =>
    stop === null || !isInteger(dtype)
      ? undefined
      : allAxes(shape[0]).map((at) => Number(start) + at * Number(step)),
  prod: ([x], { shape }) =>
    x.dtype === "int64" &&
    elementCount(shape) === 1 &&
    !x.elements.some((e) => typeof e === "bigint")
      ? [productOf(x.elements as Size[])]
      : undefined,
  add: elementwise(plus, (a, b) => a + b),
  subtract: elementwise(minus, (a, b) => a - b),
  multiply: elementwise(times, (a, b) => a * b),
  divide: elementwise(null, (a, b) => a / b),
  floor_divide: elementwise(over),
  remainder: elementwise((a, b) => combined("remainder", a, b)),
  minimum: elementwise(least, Math.min),
  maximum: elementwise(greatest, Math.max),
  negative: elementwise(
    (a) => minus(0, a),
    (a) => -a,
  ),
  abs: elementwise((a) => greatest(a, minus(0, a)), Math.abs),
  reciprocal: elementwise(null, (a) => 1 / a),
  sqrt: elementwise(null, Math.sqrt),
  floor: elementwise(null, Math.floor),
  ceil: elementwise(null, Math.ceil),
  pow_by: ([x], output, attrs) =>
    elementwise(null, (a) => (a > 0 ? a ** Number(attrs.exponent) : NaN))([x], output, attrs)?.map(
      (e) => (Number.isNaN(e) ? undefined : e),
    ),
  equal: elementwise(isEqual, (a, b) => a === b),
  not_equal: elementwise((a, b) => not(isEqual(a, b))),
  less: elementwise(isLess, (a, b) => a < b),
  greater: elementwise(
    (a, b) => isLess(b, a),
    (a, b) => a > b,
  ),
  less_equal: elementwise((a, b) => not(isLess(b, a))),
  greater_equal: elementwise((a, b) => not(isLess(a, b))),
  logical_not: elementwise(not),
  logical_and: elementwise(least),
  logical_or: elementwise(greatest),
  logical_xor: elementwise((a, b) => not(isEqual(a, b))),
  where: elementwise(choose),
};

/** A formula with no leaf is what a division by zero or an overflow leaves. */
const hasLeaf = (size: Size): boolean =>
  typeof size !== "number" && ("of" in size || hasLeaf(size[1]) || hasLeaf(size[2]));

function fits(element: Element | undefined, { dtype }: KnownSpec): element is Element {
  if (element === undefined) return false;
  if (typeof element === "bigint") return true;
  if (typeof element === "object")
    return ["int64", "int32", "bool"].includes(dtype) && hasLeaf(element) && isModest(element);
  if (isFloat(dtype)) return true;
  const [low, high] = dtype === "bool" ? [0, 1] : integerRange(dtype);
  return Number.isSafeInteger(element) && element >= low && element <= high;
}

export function folded(
  { op, attrs, outputs: [spec] }: Signature,
  inputs: readonly Small[],
): Small | undefined {
  if (!Object.hasOwn(rules, op) || !isKnown(spec.shape) || isComplex(spec.dtype)) return undefined;
  const output = spec as KnownSpec;
  if (elementCount(output.shape) > mostElements(output.dtype)) return undefined;
  const elements = rules[op](inputs, output, attrs);
  if (!elements?.every((element) => fits(element, output))) return undefined;
  const small = new Small(output.dtype, output.shape, elements);
  // Doubles are rounded as the op would have rounded them.
  return isFloat(output.dtype)
    ? Small.from(HostTensor.of(output.dtype, output.shape, elements as number[]))
    : small;
}
