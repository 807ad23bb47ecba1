/**
 * A custom gradient speaks only for its function's arguments. This finds the results that also
 * depend on something else that is being differentiated, whose gradient would be lost.
 */

import { invalid, type StatusError } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import type { Tensor } from "../ops/context.ts";
import { findOp } from "../ops/registry.ts";

export const bypassError = (): StatusError =>
  invalid(
    "custom_gradient: the function uses a variable or watched tensor that is not one of its positional arguments, " +
      "so its gradient would be lost; pass it as an argument, or wrap it in stop_gradient",
  );

/** Numbers the arguments as they are marked. What follows only from an argument is no older than it. */
export class BypassFinder {
  private readonly ages = new WeakMap<Tensor, number>();
  private readonly unmarkedAges = new WeakMap<Tensor, number>();
  private marks = 0;

  /** Call for each op in order. `followed` says which inputs are being differentiated. */
  isBypassed(
    { op, attrs }: Signature,
    inputs: readonly Tensor[],
    followed: readonly boolean[],
    outputs: readonly Tensor[],
  ): boolean {
    const { marksArgument, overridden } = findOp(op);
    if (this.marks === 0 && !marksArgument && !overridden) return false;
    const oldest = (from: number, to: number, ages = this.ages) =>
      inputs.reduce(
        (age, input, at) =>
          followed[at] && at >= from && at < to ? Math.min(age, ages.get(input) ?? 0) : age,
        Infinity,
      );
    if (overridden) {
      const { results, sources } = overridden(attrs);
      for (const output of outputs)
        this.ages.set(output, oldest(results, results + sources, this.unmarkedAges));
      return oldest(0, results) < oldest(results, results + sources);
    }
    const age = oldest(0, inputs.length);
    for (const output of outputs) {
      if (marksArgument) this.unmarkedAges.set(output, age);
      this.ages.set(output, marksArgument ? ++this.marks : age);
    }
    return false;
  }
}
