/** Activations, normalisation, losses and the parts of attention. */

import type { Builder, Value } from "../builder.ts";
import { type Args, type Form, type Forms, working } from "../form.ts";
import { diagonals, gather, reshape, squeeze, unsqueeze, unwrapped } from "../movement.ts";
import { dimsOf, greatest, iota, least, minus, quotient, rankOf, sizeOf, times } from "../sizes.ts";
import { isBounded } from "./maths.ts";
import { axesOf, meanOf, type Reducing, reduce, reduction } from "./reductions.ts";

type Labelled = Args<{ logits: Value; labels: Value }>;

/** ONNX Runtime has these only in float32, so float64 goes by the composition. */
const activation =
  <Own>(
    type: string,
    attributes: (args: Own) => Record<string, string | { float: number }>,
  ): Form =>
  (g, args: Args<Own>) =>
    args.dtype === "float64" ? undefined : g.op(type, [args.x], attributes(args));

function logSoftmax(g: Builder, x: Value, axes: readonly number[]): Value {
  if (axes.length === 1 && x.dtype === "float32") return g.op("LogSoftmax", [x], { axis: axes[0] });
  const shifted = g.op("Sub", [x, reduce(g, "ReduceMax", x, axes)]);
  const total = reduce(g, "ReduceSum", g.op("Exp", [shifted]), axes);
  return g.op("Sub", [shifted, g.op("Log", [total])]);
}

function standardize(g: Builder, args: Reducing<{ epsilon: number; centre: boolean }>): Value[] {
  const [x, axes] = [working(g, args.x, args.dtype), axesOf(args)];
  const centred = args.centre ? g.op("Sub", [x, meanOf(g, x, x, axes)]) : x;
  const variance = meanOf(g, g.op("Mul", [centred, centred]), x, axes);
  const factor = g.op("Reciprocal", [g.op("Sqrt", [g.op("Add", [variance, args.epsilon])])]);
  return [g.op("Mul", [centred, factor]), factor];
}

/** ONNX's normalises the last axes, and its scale and offset have just those. */
function layerNorm(g: Builder, args: Reducing<{ scale: Value; offset: Value; epsilon: number }>) {
  const [{ x, scale, offset, dtype }, axes] = [args, axesOf(args)];
  const axis = rankOf(x) - axes.length;
  const fits = ({ shape }: Value) =>
    shape?.length === axes.length &&
    shape.every((size, at) => size && size === x.shape?.[axis + at]);
  const isWhole = axes.length > 0 && axes.every((at) => at >= axis) && fits(scale) && fits(offset);
  if (!isWhole || dtype === "float64") return undefined;
  const operands = [x, scale, offset].map((each) => working(g, each, dtype));
  return g.op("LayerNormalization", operands, { axis, epsilon: { float: args.epsilon } });
}

export const layers: Forms = {
  gelu: activation<{ approximate: boolean }>("Gelu", ({ approximate }) => ({
    approximate: approximate ? "tanh" : "none",
  })),
  elu: activation<{ alpha: number }>("Elu", ({ alpha }) => ({ alpha: { float: alpha } })),
  selu: activation("Selu", () => ({})),
  leaky_relu: activation<{ alpha: number }>("LeakyRelu", ({ alpha }) => ({
    alpha: { float: alpha },
  })),

  softmax(g, args: Reducing) {
    const [x, axes] = [working(g, args.x, args.dtype), axesOf(args)];
    if (axes.length === 1) return g.op("Softmax", [x], { axis: axes[0] });
    return g.op("Exp", [logSoftmax(g, x, axes)]);
  },
  log_softmax: (g, args: Reducing) => logSoftmax(g, working(g, args.x, args.dtype), axesOf(args)),
  logsumexp: reduction((g, axes, args) => {
    const x = working(g, args.x, args.dtype);
    const peak = reduce(g, "ReduceMax", x, axes);
    const shift = g.where(isBounded(g, peak), peak, 0);
    const total = reduce(g, "ReduceSum", g.op("Exp", [g.op("Sub", [x, shift])]), axes);
    return g.op("Add", [g.op("Log", [total]), shift]);
  }),
  sparse_softmax_cross_entropy(g, { logits, labels, dtype }: Labelled) {
    const chances = logSoftmax(g, working(g, logits, dtype), [rankOf(labels)]);
    const places = unsqueeze(g, unwrapped(g, labels), [-1]);
    return g.op("Neg", [squeeze(g, g.op("GatherElements", [chances, places], { axis: -1 }), [-1])]);
  },
  label_mask(g, { logits, labels }: Labelled) {
    const classes = iota(g, sizeOf(g, logits, -1));
    return g.op("Equal", [
      unsqueeze(g, gather(g, classes, unwrapped(g, labels), 0), [-1]),
      classes,
    ]);
  },

  standardize,
  layer_norm: layerNorm,

  causal_mask(g, { scores }: Args<{ scores: Value }>) {
    const [queries, keys] = dimsOf(g, scores).slice(-2);
    return g.op("LessOrEqual", [diagonals(g, queries, keys), minus(g, keys, queries)]);
  },
  split_heads(g, { x, key }: Args<{ key: Value }>) {
    if (rankOf(x) < 3) return x;
    const heads = sizeOf(g, x, -3);
    const groups = least(g, heads, rankOf(key) < 3 ? 1 : sizeOf(g, key, -3));
    const each = greatest(g, quotient(g, heads, greatest(g, groups, 1)), 1);
    return reshape(g, x, dimsOf(g, x).toSpliced(-3, 1, groups, each));
  },
  join_heads(g, { x }: Args) {
    if (rankOf(x) < 4) return x;
    const dims = dimsOf(g, x);
    const [groups, each] = dims.slice(-4);
    return reshape(g, x, dims.toSpliced(-4, 2, times(g, groups, each)));
  },
};
