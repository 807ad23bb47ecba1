/** How a formula over sizes grows with the open size. */

import { evaluate, type Formula, type Leaf } from "../../ops/size-formulas.ts";
import { type Fact, standIn } from "./facts.ts";

/** The coefficients of powers of `size - 2`. A size of 1 broadcasts, so formulas treat it apart. */
type Polynomial = readonly number[];

const sum = (a: Polynomial, b: Polynomial, sign = 1): Polynomial =>
  (a.length > b.length ? a : b).map((_, at) => (a[at] ?? 0) + sign * (b[at] ?? 0));

const product = (a: Polynomial, b: Polynomial): Polynomial =>
  a.reduce<Polynomial>(
    (total, x, at) => sum(total, [...Array(at).fill(0), ...b.map((y) => x * y)]),
    [],
  );

const isAtLeast = (a: Polynomial, b: Polynomial): boolean => sum(a, b, -1).every((x) => x >= 0);
const areEqual = (a: Polynomial, b: Polynomial): boolean => isAtLeast(a, b) && isAtLeast(b, a);
const isConstant = (a: Polynomial): boolean => areEqual(a, [a[0]]);

/** For sizes from 2. `read` gives a leaf at one size. */
function polynomialOf(
  formula: Formula<number>,
  read: (leaf: Leaf<number>, size: number) => number | null,
): Polynomial | null {
  if (typeof formula === "number") return [formula];
  if ("of" in formula) {
    const [atTwo, atThree] = [read(formula, 2), read(formula, 3)];
    return atTwo === null || atThree === null ? null : [atTwo, atThree - atTwo];
  }
  const [fn, ...operands] = formula;
  const [a, b] = operands.map((operand) => polynomialOf(operand, read));
  if (!a || !b) return null;
  if (fn === "add" || fn === "subtract") return sum(a, b, fn === "add" ? 1 : -1);
  if (fn === "multiply") return product(a, b);
  if (isConstant(a) && isConstant(b)) return [evaluate([fn, a[0], b[0]], () => null) as number];
  if (fn === "maximum") return isAtLeast(a, b) ? a : isAtLeast(b, a) ? b : null;
  if (fn === "minimum") return isAtLeast(a, b) ? b : isAtLeast(b, a) ? a : null;
  const quotient = isConstant(b) ? a.map((x) => x / b[0]) : [a[0] / b[0]];
  if (!quotient.every(Number.isInteger) || !areEqual(product(quotient, b), a)) return null;
  return fn === "remainder" ? [0] : quotient;
}

/** 0 if it is the same at every size, 1 if it is a multiple of the size, and otherwise null. */
export function degreeOf(formula: Formula<number>, sources: readonly Fact[]): 0 | 1 | null {
  const read = (leaf: Leaf<number>, size: number): number | null => {
    const { shape, axes, isTainted } = sources[leaf.of];
    if (isTainted || !("axis" in leaf)) return null;
    const length = shape.at(leaf.axis) as number;
    return axes.at(leaf.axis) ? (length / standIn) * size : length;
  };
  const [fromTwo, atOne] = [
    polynomialOf(formula, read),
    evaluate(formula, (leaf) => read(leaf, 1)),
  ];
  if (!fromTwo || atOne === null) return null;
  if (areEqual(fromTwo, [atOne])) return 0;
  return atOne > 0 && areEqual(fromTwo, [2 * atOne, atOne]) ? 1 : null;
}
