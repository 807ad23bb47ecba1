/** Runs a function on each example of a batch. It is traced, and the server does the rest. */

import { run, sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { isBranch, itemsOf, leavesLike, leavesOf, nestLike, pathsOf } from "./nest.ts";
import { optionsOf } from "./options.ts";
import { owned, scope } from "./scope.ts";
import type { Spec } from "./spec.ts";
import { Tensor } from "./tensor.ts";
import { requireSync, Trace } from "./trace.ts";

/** The axis of the examples, or null for what they share: one for a whole nest, or a nest of them. */
export type Axes = number | null | readonly Axes[] | { readonly [name: string]: Axes };

/** For each leaf of `nest`. */
function axisOfEach(axes: unknown, nest: unknown, subject: string): unknown[] {
  if (!isBranch(axes)) return leavesOf(nest).map(() => axes);
  leavesLike(axes, nest, subject);
  const items = Object.entries(itemsOf(nest) ?? {});
  return items.flatMap(([key, item]) => axisOfEach(axes[key], item, subject));
}

/** The spec of one example or, while that is pending, a tensor that has it. */
function exampleOf(x: unknown, axis: unknown, name: string): Spec | Tensor {
  if (!(x instanceof Tensor))
    throw invalid(`vmap: ${name} is not a tensor; use asarray, or give it null in inAxes`);
  const { spec } = x.state;
  if (!spec?.shape) return run("take", [x, 0], { axis });
  const { dtype, shape } = spec;
  if (!Number.isInteger(axis) || shape.at(axis as number) === undefined)
    throw invalid(`vmap: ${name} has no axis ${axis}; its shape is [${shape}]`);
  return { dtype, shape: shape.toSpliced(axis as number, 1) };
}

/**
 * Makes a function of one example into a function of a batch. `inAxes` is for the array of its
 * arguments, and `outAxes` for its result. Both are 0 by default.
 */
export function vmap<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  options?: { inAxes?: Axes; outAxes?: Axes },
): (...args: Args) => Result {
  const { inAxes = 0, outAxes = 0 } = optionsOf("vmap", options, ["inAxes", "outAxes"]);
  return (...args) =>
    scope(() => {
      const [leaves, paths] = [leavesOf(args), pathsOf(args)];
      const axes = axisOfEach(inAxes, args, "vmap: for inAxes, the call");
      const chosen = [...leaves.keys()].filter((at) => axes[at] !== null && leaves[at] != null);
      const names = chosen.map((at) => `argument ${paths[at].join(".")}`);
      const specs = chosen.map((at, place) => exampleOf(leaves[at], axes[at], names[place]));
      const operands = chosen.map((at) => leaves[at] as Tensor);
      const attrs = { inAxes: chosen.map((at) => axes[at]), outAxes: [] as unknown[], names };
      const trace = new Trace(sessionOf(leaves), "vmap", specs, (examples) => {
        for (const [place, at] of chosen.entries()) leaves[at] = examples[place];
        const result = requireSync(f(...(nestLike(args, leaves) as Args)), "vmap");
        const each = axisOfEach(outAxes, result, "vmap: for outAxes, the result");
        attrs.outAxes = leavesOf(result).flatMap((y, at) =>
          y instanceof Tensor ? [each[at]] : [],
        );
        return result;
      });
      return owned(trace).run("vmap", operands, { function: trace }, attrs) as Result;
    });
}
