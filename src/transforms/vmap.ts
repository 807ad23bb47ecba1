/** Maps a function over an axis. `batching/` rewrites each of its ops to take the whole batch. */

import { formatShape, normalizeAxis, type Size } from "../core/shape.ts";
import type { TensorSpec } from "../core/spec.ts";
import { attributed, invalid } from "../core/status.ts";
import type { Graph } from "../ir/graph.ts";
import * as attr from "../ops/attrs.ts";
import { currentScope, type Tensor } from "../ops/context.ts";
import { defineMultiOp } from "../ops/define.ts";
import { resultSpecs } from "../ops/table/control.ts";
import { throughGraph } from "../ops/variation.ts";
import { assignedError, Batched, isRandomState, moved } from "./batching/batch.ts";
import { BatchingContext } from "./batching/context.ts";
import { functionAttr, graphIfDecided, runsFunctions, waitingForSizes } from "./transform.ts";

type Axes = readonly (number | null)[];

interface Mapping {
  readonly function: Graph;
  readonly in_axes: Axes;
  readonly out_axes: Axes;
  readonly names: readonly string[];
  readonly streams: readonly number[] | null;
}

/** The axis that each argument is mapped over, counted from the start, and the size that they share. */
function mappedAxes(args: readonly TensorSpec[], { in_axes, names }: Mapping): [Axes, Size] {
  if (in_axes.length > args.length)
    throw invalid(`in_axes has ${in_axes.length} entries, for ${args.length} arguments`);
  if (in_axes.every((axis) => axis === null)) throw invalid("needs an argument to map over");
  let first: { size: number; place: string } | undefined;
  const axes = args.map(({ shape }, at) => {
    const [given, name] = [in_axes[at] ?? null, names[at] ?? `argument ${at}`];
    if (given === null || shape === null) return given;
    const axis = attributed(name, () => normalizeAxis(given, shape.length));
    const size = shape[axis];
    if (size === null) return axis;
    const place = `${name} has ${size} on axis ${axis} of ${formatShape(shape)}`;
    first ??= { size, place };
    if (size === first.size) return axis;
    throw invalid(`the mapped axes must have one size, but ${first.place}, and ${place}`);
  });
  return [axes, first?.size ?? null];
}

/** An unknown size gets a name, so that a call checks it and no axis of size 1 broadcasts. */
function withSize({ dtype, shape }: TensorSpec, axis: number | null, size: Size): TensorSpec {
  if (axis === null || shape === null) return { dtype, shape };
  if (size !== null) return { dtype, shape: shape.with(axis, size) };
  return { dtype, shape, names: shape.map((_, at) => (at === axis ? "examples" : null)) };
}

function mapped(args: readonly Tensor[], axes: Axes, size: Size, mapping: Mapping): Tensor[] {
  const { function: graph, in_axes, out_axes, streams } = mapping;
  const inputs = args.map((x, at) => (axes[at] === null ? x : new Batched(moved(x, axes[at], 0))));
  const sizeOf = size ?? (inputs.find((x) => x instanceof Batched) as Batched);
  const batch = new BatchingContext(currentScope().context, sizeOf, graph);
  // The variables that a function assigns follow its arguments, and their new values its results.
  const assigned = graph.outputs.slice(out_axes.length).map((_, at) => in_axes.length + at);
  for (const at of streams ?? assigned)
    if (at < args.length && isRandomState(inputs[at])) batch.wrap(inputs[at], "stream");
  return batch.evaluate(graph, inputs).map((result, at) => {
    const axis = out_axes[at] ?? null;
    if (axis !== null) return moved(batch.whole(result), 0, axis);
    if (!(result instanceof Batched)) return result;
    if (at >= out_axes.length) throw assignedError();
    throw invalid(`result ${at} differs between examples, so it needs an axis in out_axes`);
  });
}

const axesAttr = (doc: string) => attr.list(attr.optional(attr.int()), doc);

defineMultiOp({
  ...runsFunctions,
  ...waitingForSizes("vmap"),
  name: "vmap",
  doc: "Runs a function of one example on a batch of them.",
  attrs: {
    function: functionAttr("It takes `args` without their mapped axes."),
    in_axes: axesAttr("For each argument, the axis to map over, or null if all examples share it."),
    out_axes: axesAttr("For each result, the axis of the examples, or null if they all share it."),
    names: attr.withDefault(attr.list(attr.string(), "What errors call the arguments."), []),
    streams: attr.optional(
      attr.list(
        attr.size(),
        "The random states, among `args`, from which each example draws its own numbers. By default, those that the function assigns.",
      ),
    ),
  },
  infer({ args, defaultFloat, ...mapping }) {
    const { function: graph, out_axes } = mapping;
    const [axes, size] = mappedAxes(args, mapping);
    const examples = args.map(({ dtype, shape }, at) => ({
      dtype,
      shape: shape?.filter((_, axis) => axis !== axes[at]) ?? null,
    }));
    const results = resultSpecs(graph, examples, defaultFloat);
    if (out_axes.length > results.length)
      throw invalid(`out_axes has ${out_axes.length} entries, for ${results.length} results`);
    return results.map(({ dtype, shape }, at) => {
      const given = out_axes[at] ?? null;
      if (given === null || shape === null) return { dtype, shape };
      const axis = attributed(`result ${at}`, () => normalizeAxis(given, shape.length + 1));
      return { dtype, shape: shape.toSpliced(axis, 0, size) };
    });
  },
  unfold(specs, mapping, defaultFloat) {
    const [axes, size] = mappedAxes(specs, mapping);
    const parameters = specs.map((spec, at) => withSize(spec, axes[at], size));
    return graphIfDecided(parameters, defaultFloat, (args) => mapped(args, axes, size, mapping));
  },
  variation: ({ attrs }, inputs) => throughGraph(attrs.function as Graph, inputs),
});
