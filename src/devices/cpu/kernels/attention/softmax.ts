/**
 * Softmax over keys that come a block at a time. The result so far is kept as a weighted mean, not
 * as a sum, so it overflows no sooner than the composition does.
 *
 *     peak' = max(peak, scores);  weights = exp(scores - peak');
 *     earlier = total * exp(peak - peak');  total' = earlier + sum(weights);
 *     result' = result * (earlier / total') + (weights / total') @ values;
 */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { normalExp } from "../../../../compiler/maths/exponential.ts";

/** The vectors of a block's scores: `count` groups of `vectors`, one after the other. */
export interface Scores {
  readonly start: Pointer;
  readonly count: Expr;
  readonly vectors: number;
  /** Scales and masks a vector. */
  finish(score: Expr, group: Expr, vector: number): Expr;
  /** Joins the lanes, if they are keys of one query. */
  across(partial: Expr, join: (a: Expr, b: Expr) => Expr): Expr;
}

export const masked = (score: Expr, mask: Expr): Expr =>
  mask.dtype === "bool" ? mask.select(score, -Infinity) : score.add(mask);

/** What is taken from scores before `exp`. A query that sees nothing must not get NaN. */
export const shiftFor = (peak: Expr): Expr => peak.eq(-Infinity).select(0, peak);

/** The weight of the key that has the peak. */
export const shareOf = (total: Expr): Expr => total.eq(0).select(0, total.like(1).div(total));

export class OnlineSoftmax {
  constructor(
    private readonly code: LoopBuilder,
    private readonly lanes: number,
    private readonly peaks: Pointer,
    private readonly totals: Pointer,
  ) {}

  /** Forgets the state of the first `length` lanes. */
  reset(length: Expr): void {
    this.code.for(0, length, this.lanes, (at) => {
      this.peaks.store(at, this.filled(-Infinity));
      this.totals.store(at, this.filled(0));
    });
  }

  /**
   * Turns scores into weights, and gives the share that earlier blocks keep. The state lies at
   * `state`. A block that is all hidden changes no bit of it, so such blocks may be skipped.
   */
  weigh(scores: Scores, state: Expr): Expr[] {
    const { code, lanes, peaks, totals } = this;
    const { start, count, vectors, finish, across } = scores;
    const each = <T>(body: (vector: number) => T): T[] => code.interleaved(vectors, body);
    const rewrite = (change: (old: Expr, group: Expr, vector: number) => Expr, unroll = 1) => {
      const visit = (group: Expr) =>
        each((vector) => {
          const at = group.mul(vectors).add(vector).mul(lanes);
          start.store(at, change(start.load(at, lanes), group, vector));
        });
      code.for(0, count, 1, visit, unroll);
    };
    const stateOf = (vector: number) => state.add(vector * lanes);

    const before = each((vector) => peaks.load(stateOf(vector), lanes));
    const highest = before.map((peak) => code.mutable(peak));
    rewrite((raw, group, vector) => {
      const score = finish(raw, group, vector);
      // This passes over a NaN, which reaches the total instead.
      highest[vector].set(score.max(highest[vector]));
      return score;
    });
    const shifts = each((vector) => {
      const peak = across(highest[vector], (a, b) => a.max(b));
      peaks.store(stateOf(vector), peak);
      return shiftFor(peak);
    });

    const sums = each(() => code.mutable(this.filled(0)));
    rewrite((score, _, vector) => {
      const weight = normalExp(score.sub(shifts[vector]));
      sums[vector].set(sums[vector].add(weight));
      return weight;
    });
    const shares = each((vector) => {
      const decay = normalExp(before[vector].sub(shifts[vector]));
      const earlier = totals.load(stateOf(vector), lanes).mul(decay);
      const total = earlier.add(across(sums[vector], (a, b) => a.add(b)));
      totals.store(stateOf(vector), total);
      // A query that has seen nothing has a total of 0, and any other has at least 1.
      const divisor = this.filled(1).max(total);
      return { kept: earlier.div(divisor), each: this.filled(1).div(divisor) };
    });
    rewrite((weight, _, vector) => weight.mul(shares[vector].each), 4);
    return shares.map(({ kept }) => kept);
  }

  private filled(value: number): Expr {
    return this.code.literal(value, { dtype: "float32", lanes: this.lanes });
  }
}
