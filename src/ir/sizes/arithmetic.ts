/** Arithmetic on sizes. Numbers give numbers, and nothing here adds a guard. */

import {
  type Dim,
  isNumber,
  type SizeExpr,
  type Symbols,
  type Term,
  termsOf,
} from "./expression.ts";

type Result<D> = D | number;

const symbolsOf = (a: Dim, b: Dim): Symbols => ((isNumber(a) ? b : a) as SizeExpr).symbols;

export function plus<D extends Dim>(a: Result<D>, b: Result<D>): Result<D> {
  if (isNumber(a) && isNumber(b)) return a + b;
  if (a === 0 || b === 0) return a === 0 ? b : a;
  return symbolsOf(a, b).sum([...termsOf(a), ...termsOf(b)]) as D;
}

export function times<D extends Dim>(a: Result<D>, b: Result<D>): Result<D> {
  if (isNumber(a) && isNumber(b)) return a * b;
  if (a === 1 || b === 1) return a === 1 ? b : a;
  const products = termsOf(a).flatMap(([first, left]) =>
    termsOf(b).map(
      ([second, right]): Term => [first * second, [...left, ...right].sort((x, y) => x - y)],
    ),
  );
  return symbolsOf(a, b).sum(products) as D;
}

export const minus = <D extends Dim>(a: Result<D>, b: Result<D>): Result<D> =>
  plus<D>(a, times<D>(b, -1));

export const product = <D extends Dim>(sizes: readonly D[]): Result<D> =>
  sizes.reduce<Result<D>>((all, size) => times<D>(all, size), 1);

/** `a / b` if that is whole whatever the symbols are, or else null. */
export function exactQuotient<D extends Dim>(a: Result<D>, b: Result<D>): Result<D> | null {
  if (isNumber(a) && isNumber(b)) return a % b === 0 ? a / b : null;
  if (a === b || b === 1) return a === b ? 1 : a;
  const [[leading, factors]] = termsOf(b);
  let [rest, quotient]: Dim[] = [a, 0];
  while (rest !== 0) {
    const [[coefficient, atoms]] = termsOf(rest);
    const left = [...atoms];
    const holds = (atom: number) => left.includes(atom) && left.splice(left.indexOf(atom), 1);
    if (coefficient % leading !== 0 || !factors.every(holds)) return null;
    const term = symbolsOf(a, b).sum([[coefficient / leading, left]]);
    [rest, quotient] = [minus(rest, times(term, b)), plus(quotient, term)];
  }
  return quotient as D;
}

export function floorDivide<D extends Dim>(a: Result<D>, b: Result<D>): Result<D> {
  if (isNumber(a) && isNumber(b)) return Math.floor(a / b);
  return exactQuotient<D>(a, b) ?? (symbolsOf(a, b).quotient(a, b) as D);
}

/** `b` is positive. */
export function ceilDivide<D extends Dim>(a: Result<D>, b: Result<D>): Result<D> {
  return exactQuotient<D>(a, b) ?? floorDivide<D>(plus<D>(a, minus<D>(b, 1)), b);
}

/** With each symbol replaced by its entry of `values`. */
export function substituted(size: Dim, values: readonly Dim[]): Dim {
  if (isNumber(size)) return size;
  const ofAtom = (at: number): Dim => {
    const atom = size.symbols.atoms[at];
    if ("symbol" in atom) return values[atom.symbol];
    return floorDivide(ofTerms(atom.dividend), ofTerms(atom.divisor));
  };
  const ofTerms = (terms: readonly Term[]): Dim =>
    terms.reduce<Dim>(
      (sum, [coefficient, atoms]) => plus(sum, product([coefficient, ...atoms.map(ofAtom)])),
      0,
    );
  return ofTerms(size.terms);
}

export const sameDims = (a: readonly Dim[], b: readonly Dim[]): boolean =>
  a === b || (a.length === b.length && a.every((size, axis) => size === b[axis]));

/** For choices that only affect speed, an open size counts as large. */
export const mayReach = (size: Dim, least: number): boolean => !isNumber(size) || size >= least;
