/**
 * Lowers attention and its gradient to the CPU's routines. Each takes query, key, value and mask with
 * the whole batch, and then the scale and the seed. Several results lie end to end in one buffer.
 */

import type { Claim } from "../../../../compiler/claims.ts";
import { isFloat } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import { thresholdOf } from "../../../../ir/attention-dropout.ts";
import type { PrimitiveBuilder } from "../../../../ir/builder.ts";
import type { Attrs } from "../../../../ir/graph.ts";
import { plus, product } from "../../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../../ir/sizes/expression.ts";
import { broadcastDims, isAtMost, numberOf, tie } from "../../../../ir/sizes/guards.ts";
import type { Value } from "../../../../ir/value.ts";
import { type AttentionOptions, deepestHead, type GradientOptions } from "./shape.ts";

type Dims = readonly Dim[];

interface Call {
  readonly batch: Dims;
  readonly operands: readonly Value[];
  readonly options: AttentionOptions;
}

const batchOf = (values: readonly Value[]): Dims =>
  values.reduce<Dims>((batch, { dims }) => broadcastDims(batch, dims.slice(0, -2)), []);

function callOf(p: PrimitiveBuilder, inputs: readonly Value[], attrs: Attrs): Call | null {
  const [query, key, value, mask, seed] = inputs;
  const matrices = [query, key, value];
  if (matrices.some(({ dtype, rank }) => dtype !== "float32" || rank < 2)) return null;
  if (inputs.some(({ size }) => size === 0)) return null;
  if (mask.dtype !== "bool" && !isFloat(mask.dtype)) return null;
  const [queries, depth] = query.dims.slice(-2);
  const [keys, keyDepth] = key.dims.slice(-2);
  const [valueRows, valueDepth] = value.dims.slice(-2);
  // A mask may have more rows or columns than the scores, which then repeat.
  const square = broadcastDims([queries, keys], mask.dims.slice(-2));
  if (square[0] !== queries || square[1] !== keys) return null;
  tie(depth, keyDepth);
  tie(keys, valueRows);
  if (!isAtMost(depth, deepestHead) || !isAtMost(valueDepth, deepestHead)) return null;
  const [batch, threshold] = [batchOf([...matrices, mask]), thresholdOf(attrs.dropout as number)];
  // Values with a batch of their own share their weights, and so what is dropped.
  if (threshold > 0 && product(batchOf([query, key, mask])) !== product(batch)) return null;
  const operands = [
    ...matrices.map((x) => x.broadcastTo([...batch, ...x.dims.slice(-2)])),
    (mask.dtype === "bool" ? mask : mask.cast("float32")).broadcastTo([...batch, queries, keys]),
    p.full([], (attrs.scale as number | null) ?? numberOf(depth) ** -0.5, "float32"),
    seed,
  ];
  return { batch, operands, options: { causal: attrs.causal as boolean, threshold } };
}

function run(
  p: PrimitiveBuilder,
  routine: string,
  { operands, options }: Call,
  shapes: readonly Dims[],
): Value[] {
  const starts: Dim[] = [0];
  for (const [at, shape] of shapes.entries()) starts.push(plus(starts[at], product(shape)));
  const spec = { dtype: "float32", shape: starts.slice(-1) } as const;
  const all = p.routine({ kind: "claimed", routine, options }, operands, spec);
  return shapes.map((shape, at) => all.slice(0, starts[at], product(shape)).reshape(shape));
}

/** Keys and values as their bits, if they are half floats, which the kernels widen as they read. */
function inHalves(call: Call): Call {
  const [query, key, value, ...rest] = call.operands;
  const half = key.packed;
  if (!half || value.packed !== half) return call;
  const operands = [query, key.packedAs(null), value.packedAs(null), ...rest];
  return { ...call, operands, options: { ...call.options, half } };
}

/** The routine gives the output, then each query's peak, then each query's share. */
export const attention: Claim = (p, inputs, attrs) => {
  const call = callOf(p, inputs, attrs);
  if (!call) return null;
  const [query, , value] = call.operands;
  const rows = query.dims.slice(0, -1);
  const shapes = [value.dims[value.rank - 1], 1, 1].map((columns) => [...rows, columns]);
  return run(p, "attention", inHalves(call), shapes);
};

/** Undoes the broadcasting of `like`. */
function summedTo(p: PrimitiveBuilder, x: Value, like: Value): Value {
  const spread = allAxes(x.rank).filter((axis) => (like.dims.at(axis - x.rank) ?? 1) === 1);
  return p.reduce("add", x, spread).reshape(like.dims);
}

/** The routine also takes the output, peaks, shares and upstream gradient, all dense. */
export const attentionGradients: Claim = (p, inputs, attrs) => {
  const [query, key, value, , , output, peak, share, upstream] = inputs;
  const of = attrs.of as readonly string[];
  const call = of.includes("mask") ? null : callOf(p, inputs, attrs);
  if (!call) return null;
  const rows = call.operands[0].dims.slice(0, -1);
  const [wide, narrow] = [
    [...rows, ...value.dims.slice(-1)],
    [...rows, 1],
  ];
  const forward = [output, peak, share, upstream];
  const shapes = [wide, narrow, narrow, wide];
  // The op is open to any caller, and the kernel trusts these sizes.
  const fits = (x: Value, at: number) => x.dtype === "float32" && hasDims(x, shapes[at]);
  if (!forward.every(fits)) return null;

  const sharesKeys =
    call.batch.length > 0 && [key, value].every(({ dims }) => (dims.at(-3) ?? 1) === 1);
  const keyBatch = sharesKeys ? call.batch.with(-1, 1) : call.batch;
  const sources = Object.entries({ query, key, value }).filter(([name]) => of.includes(name));
  const options: GradientOptions = {
    ...call.options,
    sharesKeys,
    ofQuery: of.includes("query"),
    ofKey: of.includes("key"),
    ofValue: of.includes("value"),
  };
  const gradients = run(
    p,
    "attentionGradients",
    { ...call, options, operands: [...call.operands, ...forward.map((x) => x.dense())] },
    sources.map(([name, { dims }]) => [
      ...(name === "query" ? call.batch : keyBatch),
      ...dims.slice(-2),
    ]),
  );
  const byName = new Map(sources.map(([name, x], at) => [name, summedTo(p, gradients[at], x)]));
  return of.map((name) => byName.get(name) as Value);
};

function hasDims({ dims }: Value, shape: Dims): boolean {
  return (
    dims.length === shape.length &&
    dims.every((size, axis) => isAtMost(size, shape[axis]) && isAtMost(shape[axis], size))
  );
}
