/**
 * Folds a row in an order that is the same at every vector width: element `i` goes to lane
 * `i % 16`, and the 16 lanes are then folded by halves.
 */

import type { Expr, LoopBuilder, Mutable } from "../../../compiler/loop/builder.ts";
import { scalarCode } from "../../../compiler/maths/scalar-functions.ts";
import { bytesOf, type DType, dtypeOfSize, integerRange, isFloat } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import { identityOf } from "../../../ir/builder.ts";
import type { Reducer } from "../../../ir/primitives.ts";

export const accumulatorLanes = 16;

/** Turns a float's bits into an integer of the same order, with -0 below 0, and back again. */
function flipNegative(bits: Expr): Expr {
  const [, greatest] = integerRange(bits.dtype);
  return bits.xor(bits.shr(8 * bytesOf(bits.dtype) - 1).and(greatest));
}

export class RowAccumulator {
  private readonly fn: Reducer;
  private readonly dtype: DType;
  /** The extreme of floats is found among integer keys, so that no step waits on a test for NaN. */
  private readonly keys: DType | null;
  private readonly identity: Expr;
  private readonly vectors: Mutable[];

  constructor(
    private readonly code: LoopBuilder,
    { fn, dtype }: { fn: Reducer; dtype: DType },
    lanes: number,
  ) {
    this.fn = fn;
    this.dtype = dtype;
    const isExtreme = fn === "maximum" || fn === "minimum";
    this.keys =
      isExtreme && isFloat(dtype) ? (dtypeOfSize("signed", bytesOf(dtype)) ?? null) : null;
    const held = this.keys ?? dtype;
    this.identity = code.literal(identityOf(fn, held), { dtype: held, lanes });
    this.vectors = Array.from({ length: accumulatorLanes / lanes }, () =>
      code.mutable(this.identity),
    );
  }

  /** The vectors rotate, so that one copy of the loop body feeds each of them in turn. */
  add(given: Expr, count?: Expr): void {
    const { code, vectors, identity } = this;
    const value = this.keyOf(given);
    const lane = count && code.laneIndex({ dtype: "int32", lanes: value.lanes });
    const wanted = count && lane ? lane.lt(count.to("int32")).select(value, identity) : value;
    const updated = this.join(vectors[0], wanted);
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
    const total = vector.shuffle([0]);
    return this.keys ? flipNegative(total).bitsAs(this.dtype) : total;
  }

  /** NaN gets the key that beats all others, which is itself that of a NaN. */
  private keyOf(value: Expr): Expr {
    if (!this.keys) return value;
    const [least, greatest] = integerRange(this.keys);
    const key = flipNegative(value.bitsAs(this.keys));
    return value.eq(value).select(key, this.fn === "maximum" ? greatest : least);
  }

  /** Must be commutative to the bit, as rotation may have swapped the two. */
  private join(a: Expr, b: Expr): Expr {
    return scalarCode[this.fn]([a, b], a.dtype);
  }
}
