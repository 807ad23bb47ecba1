/** The arithmetic of a fused kernel, one element at a time. */

import type { FusedKernel, Term } from "../../compiler/kernel.ts";
import type { Expr } from "../../compiler/loop/builder.ts";
import { scalarCode } from "../../compiler/maths/scalar-functions.ts";
import { singleCode } from "../../compiler/maths/single-precision.ts";
import type { GpuTarget } from "./dispatch.ts";

export const arithmeticOf = ({ terms, stores }: FusedKernel): string =>
  JSON.stringify([terms, stores.map(({ term }) => term)]);

/** Gives any term's value, computing it at most once. `known` must hold the reductions it needs. */
export function evaluator(
  target: GpuTarget,
  terms: readonly Term[],
  load: (index: number) => Expr,
  known = new Map<number, Expr>(),
): (term: number) => Expr {
  function compute(term: Term): Expr {
    if (term.kind === "load") return load(term.load);
    const single = !target.float64 && term.dtype === "float32" ? singleCode[term.fn] : undefined;
    return (single ?? scalarCode[term.fn])(term.operands.map(termAt), term.dtype);
  }
  function termAt(at: number): Expr {
    if (!known.has(at)) known.set(at, compute(terms[at]));
    return known.get(at) as Expr;
  }
  return termAt;
}
