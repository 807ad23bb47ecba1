/**
 * Folds a row in an order that is the same at every vector width: element `i` goes to lane
 * `i % 16`, and the 16 lanes are then folded by halves.
 */

import type { Expr, LoopBuilder, Mutable } from "../../../compiler/loop/builder.ts";
import { bitsOf } from "../../../compiler/maths/float-format.ts";
import { scalarCode } from "../../../compiler/maths/scalar-functions.ts";
import { type DType, isFloat } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import { identityOf } from "../../../ir/builder.ts";
import type { Reducer } from "../../../ir/primitives.ts";

export const accumulatorLanes = 16;

export class RowAccumulator {
  private readonly fn: Reducer;
  private readonly identity: Expr;
  private readonly vectors: Mutable[];

  constructor(
    private readonly code: LoopBuilder,
    { fn, dtype }: { fn: Reducer; dtype: DType },
    lanes: number,
  ) {
    this.fn = fn;
    this.identity = code.literal(identityOf(fn, dtype), { dtype, lanes });
    this.vectors = Array.from({ length: accumulatorLanes / lanes }, () =>
      code.mutable(this.identity),
    );
  }

  /** The vectors rotate, so that one copy of the loop body feeds each of them in turn. */
  add(value: Expr, count?: Expr): void {
    const { code, vectors, identity } = this;
    const lane = count && code.laneIndex({ dtype: "int32", lanes: value.lanes });
    const wanted = count && lane ? lane.lt(count.to("int32")).select(value, identity) : value;
    const updated = scalarCode[this.fn]([vectors[0], wanted], value.dtype);
    for (const [index, vector] of vectors.entries()) vector.set(vectors[index + 1] ?? updated);
  }

  total(): Expr {
    let parts: Expr[] = this.vectors;
    for (let half = parts.length / 2; half >= 1; half /= 2) {
      const all = parts;
      parts = all.slice(0, half).map((part, index) => this.join(part, all[index + half]));
    }
    let [vector] = parts;
    for (let half = vector.lanes / 2; half >= 1; half /= 2) {
      vector = this.join(vector, vector.shuffle(allAxes(vector.lanes).map((lane) => lane ^ half)));
    }
    return vector.shuffle([0]);
  }

  /** Must be commutative to the bit, as rotation may have swapped the two; 0 and -0 tie. */
  private join(a: Expr, b: Expr): Expr {
    const joined = scalarCode[this.fn]([a, b], a.dtype);
    if (!isFloat(a.dtype) || this.fn === "add" || this.fn === "multiply") return joined;
    const tied = this.fn === "maximum" ? bitsOf(a).and(bitsOf(b)) : bitsOf(a).or(bitsOf(b));
    return a.eq(b).select(tied.bitsAs(a.dtype), joined);
  }
}
