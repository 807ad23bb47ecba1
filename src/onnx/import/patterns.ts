/**
 * Recognises the layers that exporters spell out, as their last op is traced. The ops that they
 * replace are pruned afterwards, unless something else reads them.
 */

import { isFloat } from "../../core/dtype.ts";
import type { Attrs, Signature } from "../../ir/graph.ts";
import { apply } from "../../ops/apply.ts";
import type { Tensor } from "../../ops/context.ts";
import * as ops from "../../ops/index.ts";
import { findOp } from "../../ops/registry.ts";
import { Handle } from "../../runtime/handle.ts";
import { numberIn } from "./small.ts";

interface Producer {
  readonly op: string;
  readonly attrs: Attrs;
  readonly inputs: readonly Tensor[];
}

const producers = new WeakMap<Tensor, Producer>();

export function noteProducer(
  [output]: readonly Tensor[],
  { op, attrs }: Signature,
  inputs: readonly Tensor[],
): void {
  if (output) producers.set(output, { op, attrs, inputs });
}

type Maybe = Tensor | undefined;

/** The inputs of the op that made `x`, if it is `op`. Otherwise there are none. */
function from(
  x: Maybe,
  op: string,
  test: (attrs: Attrs) => boolean = () => true,
): readonly Tensor[] {
  const producer = x && producers.get(x);
  return producer?.op === op && test(producer.attrs) ? producer.inputs : [];
}

const attrsOf = (x: Tensor): Attrs => producers.get(x)?.attrs ?? {};

function eitherWay<T>(
  [a, b]: readonly Tensor[],
  match: (a: Tensor, b: Tensor) => T | undefined,
): T | undefined {
  return a && (match(a, b) ?? match(b, a));
}

/** A number that changes neither the rank nor the dtype of `x`. */
function numberBeside(x: Tensor, other: Tensor): number | undefined {
  const isAbsorbed = (other.shape?.length ?? Infinity) <= (x.shape?.length ?? 0);
  return isAbsorbed && x.dtype === other.dtype ? numberIn(other) : undefined;
}

/** The other operand of `op`, and the number that it was combined with. */
const withNumber = (x: Maybe, op: string): [Tensor, number] | undefined =>
  eitherWay(from(x, op), (a, b) => {
    const number = numberBeside(a, b);
    return number === undefined ? undefined : [a, number];
  });

/** `x` as a tensor times a number, which may be 1. */
function unscaled(x: Tensor): [Tensor, number] {
  const [dividend, divisor] = from(x, "divide");
  const by = dividend && numberBeside(dividend, divisor);
  return by ? [dividend, 1 / by] : (withNumber(x, "multiply") ?? [x, 1]);
}

/** Files hold constants as float32 or float16, and programs type five digits of them. */
const isAbout = (value: number, wanted: number, { dtype }: Tensor): boolean =>
  Math.abs(value / wanted - 1) < (dtype === "float16" ? 1e-3 : 1e-5);

function baseOf(x: Maybe, exponent: 2 | 3): Maybe {
  const [base] = from(x, "pow_by", (attrs) => Number(attrs.exponent) === exponent);
  const lower = (a: Tensor) => (exponent === 2 ? a : baseOf(a, 2));
  return base ?? eitherWay(from(x, "multiply"), (a, b) => (lower(a) === b ? b : undefined));
}

/** If `gate` is `1 + erf(x / sqrt(2))` or its approximation by tanh, the GELU that it is part of. */
function geluGatedBy(gate: Tensor, x: Tensor): Maybe {
  const [curve, one] = withNumber(gate, "add") ?? [];
  const [argument] = one === 1 ? [...from(curve, "erf"), ...from(curve, "tanh")] : [];
  if (!argument) return undefined;
  const [inner, factor] = unscaled(argument);
  if (from(curve, "erf").length > 0)
    return inner === x && isAbout(factor, Math.SQRT1_2, x) ? ops.gelu(x) : undefined;
  return eitherWay(from(inner, "add"), (linear, cubic) => {
    const [cube, weight] = unscaled(cubic);
    const isGate = linear === x && baseOf(cube, 3) === x && isAbout(weight, 0.044715, x);
    return isGate && isAbout(factor, Math.sqrt(2 / Math.PI), x)
      ? ops.gelu(x, { approximate: true })
      : undefined;
  });
}

/** The half may be multiplied into `x`, into the gate, or into their product. */
function gelu(a: Tensor, b: Tensor): Maybe {
  if (numberBeside(a, b) === 0.5) return eitherWay(from(a, "multiply"), geluGatedBy);
  const [halved, factor] = unscaled(a);
  return factor === 0.5 ? eitherWay([halved, b], geluGatedBy) : undefined;
}

const isKept = ({ keepdims, axis }: Attrs): boolean => keepdims === true && axis !== null;

/** `values / sqrt(mean(values ** 2) + epsilon)`, where the values may have lost their mean first. */
function normalization(values: Tensor, root: Maybe): Maybe {
  const [variance, epsilon] = withNumber(from(root, "sqrt")[0], "add") ?? [];
  if (!variance || baseOf(from(variance, "mean", isKept)[0], 2) !== values) return undefined;
  const { axis } = attrsOf(variance);
  const [x, mean] = from(values, "subtract");
  const centre =
    !!x && from(mean, "mean", (attrs) => isKept(attrs) && `${attrs.axis}` === `${axis}`)[0] === x;
  return apply(findOp("standardize"), [centre ? x : values], { axis, epsilon, centre })[0];
}

function reciprocalOf(x: Tensor): Maybe {
  const [one, divisor] = from(x, "divide");
  return numberIn(one) === 1 ? divisor : from(x, "reciprocal")[0];
}

function logsumexp([total]: readonly Tensor[]): Maybe {
  const [x] = from(from(total, "sum")[0], "exp");
  const { axis, keepdims } = attrsOf(total) as { axis: number[]; keepdims: boolean };
  return x?.dtype === total.dtype ? ops.logsumexp(x, { axis, keepdims }) : undefined;
}

interface Scores {
  readonly query: Tensor;
  readonly keys: Tensor;
  readonly scale: number;
  /** Makes the tensor to add to the scores, if there is one. */
  readonly mask?: () => Tensor;
}

/** Adding it to any score gives it back, so choosing it and adding it are the same. */
const isBlinding = (x: Tensor): boolean => (numberIn(x) ?? 0) <= -1e30;

function scoresIn(x: Tensor, depth = 0): Scores | undefined {
  const [left, right] = from(x, "matmul");
  if (left) {
    const [[query, a], [keys, b]] = [unscaled(left), unscaled(right)];
    return { query, keys, scale: a * b };
  }
  if (depth > 3) return undefined;
  const masked = (inner: Tensor, next: (before: Maybe) => Tensor): Scores | undefined => {
    const scores = scoresIn(inner, depth + 1);
    return scores && { ...scores, mask: () => next(scores.mask?.()) };
  };
  const [condition, chosen, otherwise] = from(x, "where");
  if (condition && isBlinding(otherwise))
    return masked(chosen, (mask) => ops.where(condition, mask ?? 0, otherwise));
  if (condition && isBlinding(chosen))
    return masked(otherwise, (mask) => ops.where(condition, chosen, mask ?? 0));
  const [inner, factor] = unscaled(x);
  if (inner === x)
    return eitherWay(from(x, "add"), (a, b) => masked(a, (mask) => (mask ? ops.add(mask, b) : b)));
  const scores = scoresIn(inner, depth + 1);
  return scores && !scores.mask ? { ...scores, scale: scores.scale * factor } : undefined;
}

function attention([given, values]: readonly Tensor[]): Maybe {
  // PyTorch turns the NaNs of a row that sees nothing into zeros, as our op does.
  const [isLost, zero, guarded] = from(given, "where");
  const weights =
    isLost && from(isLost, "isnan")[0] === guarded && numberIn(zero) === 0 ? guarded : given;
  const rank = values.shape?.length ?? 0;
  const [logits] = from(weights, "softmax", ({ axis }) => `${axis}` === `${rank - 1}`);
  const scores = logits && rank >= 3 ? scoresIn(logits) : undefined;
  if (!scores) return undefined;
  const { query, keys, scale, mask } = scores;
  if ([query, keys, weights].some((x) => x.shape?.length !== rank || x.dtype !== values.dtype))
    return undefined;
  return ops.scaledDotProductAttention(query, ops.matrixTranspose(keys), values, mask?.() ?? true, {
    scale,
  });
}

const patterns: Readonly<Record<string, (inputs: readonly Tensor[]) => Maybe>> = {
  matmul: attention,
  log: logsumexp,
  divide: ([values, root]) => normalization(values, root),
  multiply: (inputs) =>
    eitherWay(inputs, (a, b) => gelu(a, b) ?? normalization(a, reciprocalOf(b))),
};

/** What replaces the op, if it ends a layer. */
export function recognized({ op, outputs }: Signature, inputs: readonly Tensor[]): Maybe {
  return Object.hasOwn(patterns, op) && isFloat(outputs[0].dtype)
    ? patterns[op](inputs)
    : undefined;
}

/** If `y` is a convolution by fixed filters, one that gives `y * scale + offset` for each channel. */
export function foldedIntoConvolution(y: Tensor, scale: Tensor, offset: Tensor): Maybe {
  const [image] = from(y, "permute_dims");
  const [sums = image, bias] = from(image, "add");
  const { op, attrs, inputs: [x, filters] = [] } = producers.get(sums) ?? {};
  const { axes } = attrsOf(y) as { axes?: number[] };
  const isFixed =
    filters instanceof Handle && filters.dtype === scale.dtype && (bias?.shape?.length ?? 1) === 1;
  if (!op || !/^conv\dd$/.test(op) || !isFixed || !axes || axes[1] !== axes.length - 1)
    return undefined;
  const [scaled] = apply(findOp(op), [x, ops.multiply(filters, scale)], attrs as Attrs);
  const shift = bias ? ops.add(ops.multiply(bias, scale), offset) : offset;
  return ops.permuteDims(ops.add(scaled, shift), { axes });
}
