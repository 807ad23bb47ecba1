/** One variable under an optimiser: its state, and what a step makes of both. */

import { type DType, floats, inexact, isComplex, realOf, requireDType } from "../core/dtype.ts";
import type { Shape } from "../core/shape.ts";
import { attributed, invalid } from "../core/status.ts";
import type { Tensor, Variable } from "../ops/context.ts";
import { stack, unstack } from "../ops/table/arrays/arrangement.ts";
import { castTo, ensureShape } from "../ops/table/arrays/structure.ts";
import { add, multiply, subtract } from "../ops/table/elementwise/arithmetic.ts";
import { complex, imag, real } from "../ops/table/elementwise/complex.ts";
import { greater, logicalAnd, logicalNot, where } from "../ops/table/elementwise/logic.ts";
import { slotDType } from "./rules.ts";
import type { Group, Settings } from "./settings.ts";
import type { Shards } from "./shards.ts";

export type Assignment = readonly [variable: Variable, value: Tensor];
export type Read = (variable: Variable) => Tensor;

/** What all the parameters of one call share. */
export interface Step {
  readonly read: Read;
  /** Counts from 1. */
  readonly number: Tensor;
  /** Whether the call completes a step. Null if every call does. */
  readonly isDue: Tensor | null;
  /** The new weights' share of their average. */
  readonly share: Tensor | null;
  rateOf(group: Group): Tensor;
  /** Given if the state is sharded. It picks this component's shard of a tensor of that shape. */
  readonly ownShard?: (x: Tensor, shape: Shape) => Tensor;
}

/** A tied parameter has several names, and one state. */
export class Parameter {
  /** By the first part of their names in `state_dict`. */
  readonly state = new Map<string, Variable>();
  /** Those of them that hold a shard, each with the shape of the whole. */
  readonly sharded = new Map<Variable, Shape>();
  /** How many steps gave it no gradient. */
  private readonly skipped: Variable;
  private readonly slots: readonly Variable[];
  /** The sum of this step's gradients so far, and how many they are. */
  private readonly accumulation?: { readonly sum: Variable; readonly count: Variable };
  private readonly average?: Variable;

  constructor(
    readonly variable: Variable,
    private readonly group: Group,
    { accumulate, average }: Settings,
    zeros: (dtype: DType, shape: Shape) => Variable,
    shards?: Shards,
  ) {
    const { rule, attrs } = group;
    const kept = (name: string, dtype: DType, shape: Shape) =>
      this.state.set(name, zeros(dtype, shape)).get(name) as Variable;
    const shared = (name: string, dtype: DType, shape: Shape) => {
      const made = kept(name, dtype, shards?.shapeOf(shape, variable.shape) ?? shape);
      if (shards) this.sharded.set(made, shape);
      return made;
    };
    if (shards && rule.shapes)
      throw invalid(
        "shard needs a rule that updates each element by itself, so not Adafactor or Muon",
      );
    // A complex number is updated as its two parts, which suits only an elementwise rule.
    const isPair = isComplex(requireDType("it", variable.dtype, rule.shapes ? floats : inexact));
    const shape = isPair ? [...variable.shape, 2] : variable.shape;
    const dtype = slotDType({ dtype: realOf(variable.dtype) });
    const whole = isPair ? variable.dtype : dtype;
    this.skipped = kept("skipped", "int64", []);
    this.slots = rule
      .slots(attrs)
      .map((name, at) => shared(name, dtype, rule.shapes?.(shape)[at] ?? shape));
    if (accumulate > 1) {
      const sum = kept("accumulated", whole, variable.shape);
      this.accumulation = { sum, count: kept("pending", "int64", []) };
    }
    if (average !== null) this.average = shared("average", whole, variable.shape);
  }

  /** The sum of this call's gradient and those that came before it in the step. */
  accumulated(given: Tensor | null, read: Read): Tensor | null {
    if (!this.accumulation) return given;
    const before = read(this.accumulation.sum);
    if (!given) return before;
    const checked = attributed("gradient", () => ensureShape(given, { shape: before.shape }));
    return add(before, castTo(checked, before.dtype));
  }

  /**
   * `sum` is what `accumulated` gave, and `gradient` is that after averaging and clipping. With
   * sharded state, the variable's new value is a shard too.
   */
  stepped(step: Step, isGiven: boolean, sum: Tensor | null, gradient: Tensor | null): Assignment[] {
    const { ownShard } = step;
    if (ownShard) {
      const { shape } = this.variable;
      const read: Read = (x) =>
        x === this.variable ? ownShard(step.read(x), shape) : step.read(x);
      const whole = gradient && attributed("gradient", () => ensureShape(gradient, { shape }));
      const own = whole && ownShard(whole, shape);
      return this.stepped({ ...step, read, ownShard: undefined }, isGiven, sum, own);
    }
    const { read, isDue, share } = step;
    const next = new Map(gradient ? this.updated(step, gradient) : []);
    if (!gradient) next.set(this.skipped, add(read(this.skipped), 1n));
    if (this.accumulation && isDue && sum) {
      const count = add(read(this.accumulation.count), isGiven ? 1n : 0n);
      const hasGradient = greater(count, 0n);
      const moves = logicalAnd(isDue, hasGradient);
      for (const [target, value] of next) next.set(target, where(moves, value, read(target)));
      const skips = castTo(logicalAnd(isDue, logicalNot(hasGradient)), "int64");
      next.set(this.skipped, add(read(this.skipped), skips));
      next.set(this.accumulation.sum, where(isDue, 0, sum));
      next.set(this.accumulation.count, where(isDue, 0n, count));
    }
    if (this.average && share) {
      const [old, { dtype }] = [read(this.average), this.average];
      const weights = castTo(next.get(this.variable) ?? read(this.variable), dtype);
      const [fresh, kept] = [share, subtract(1, share)].map((x) => castTo(x, realOf(dtype)));
      const mixed = add(multiply(old, kept), multiply(weights, fresh));
      next.set(this.average, isDue ? where(isDue, mixed, old) : mixed);
    }
    return [...next];
  }

  private updated({ read, number, rateOf }: Step, gradient: Tensor): Assignment[] {
    const { variable, slots, group } = this;
    const isPair = isComplex(variable.dtype);
    const parts = (z: Tensor) => stack([real(z), imag(z)], { axis: -1 });
    const update = {
      parameter: isPair ? parts(read(variable)) : read(variable),
      gradient: isPair ? parts(castTo(gradient, variable.dtype)) : gradient,
      slots: slots.map(read),
      lr: rateOf(group),
      count: () => subtract(number, read(this.skipped)),
    };
    const values = group.rule.update(update, group.attrs);
    if (isPair) values[0] = complex(...(unstack(values[0], { axis: -1 }) as [Tensor, Tensor]));
    return [variable, ...slots].map((target, at) => [target, values[at]]);
  }
}
