/** Jacobians: one forward pass, and then the backward pass for all rows of an identity at once. */

import { Tape } from "../autodiff/tape.ts";
import { TapeContext } from "../autodiff/tape-context.ts";
import { floats, inexact, requireDType } from "../core/dtype.ts";
import { elementCount } from "../core/shape.ts";
import { invalid } from "../core/status.ts";
import * as attr from "../ops/attrs.ts";
import { currentScope, runIn, type Tensor } from "../ops/context.ts";
import { defineMultiOp } from "../ops/define.ts";
import type { Environment } from "../ops/function.ts";
import { eye, reshape } from "../ops/index.ts";
import { replay, resultSpecs } from "../ops/table/control.ts";
import { Batched } from "./batching/batch.ts";
import { BatchingContext } from "./batching/context.ts";
import {
  functionAttr,
  graphIfDecided,
  knownShape,
  runsFunctions,
  waitingForSizes,
} from "./transform.ts";

/** A function that reads a variable itself, in place of the argument, would get a quiet zero. */
export function requireArgumentsUsed(
  sources: readonly unknown[],
  { variables }: Environment,
): void {
  if (!variables.some((variable) => sources.includes(variable))) return;
  throw invalid(
    "jacobian: the function reads a variable directly that is also its argument, so that part of " +
      "the derivative would be lost; use the argument, or pass a copy",
  );
}

function blocksOf(tape: Tape, result: Tensor, sources: readonly Tensor[]): Tensor[] {
  const { context } = currentScope();
  const request = { targets: [result], sources, unconnected: "zero" } as const;
  const shape = knownShape(result);
  if (shape.length === 0) return tape.gradient(context, request) as Tensor[];
  const rows = elementCount(shape);
  const basis = reshape(eye({ n_rows: rows, dtype: result.dtype }), { shape: [rows, ...shape] });
  const batch = new BatchingContext(context, rows);
  const gradients = tape.gradient(batch, { ...request, outputGradients: [new Batched(basis)] });
  return (gradients as Tensor[]).map((gradient, at) =>
    shape.length === 1
      ? batch.whole(gradient)
      : reshape(batch.whole(gradient), { shape: [...shape, ...knownShape(sources[at])] }),
  );
}

defineMultiOp({
  ...runsFunctions,
  ...waitingForSizes("jacobian"),
  name: "jacobian",
  doc: "For each result of a function, its derivative by each source, with the result's axes and then the source's.",
  attrs: {
    function: functionAttr("The function."),
    sources: attr.size("How many of `args`, at the start, to differentiate by."),
    results: attr.size("How many results the function has."),
  },
  infer({ args, function: graph, sources, results, defaultFloat }) {
    const outputs = resultSpecs(graph, args, defaultFloat);
    if (sources > args.length || results > outputs.length)
      throw invalid("sources and results must count the function's arguments and results");
    const blocks = outputs.slice(0, results).flatMap((y) => {
      requireDType("each result", y.dtype, floats);
      return args.slice(0, sources).map((x) => ({
        dtype: requireDType("each argument", x.dtype, inexact),
        shape: y.shape && x.shape && [...y.shape, ...x.shape],
      }));
    });
    return [...blocks, ...outputs.slice(results)];
  },
  unfold: (specs, { function: graph, sources: count, results }, defaultFloat) =>
    graphIfDecided(specs, defaultFloat, (args) => {
      const [tape, sources] = [new Tape({ persistent: true }), args.slice(0, count)];
      for (const source of sources) tape.watch(source);
      const recording = new TapeContext(currentScope().context, tape);
      const outputs = runIn(recording, undefined, () => replay(graph, args));
      const blocks = outputs.slice(0, results).flatMap((y) => blocksOf(tape, y, sources));
      return [...blocks, ...outputs.slice(results)];
    }),
});
