/**
 * The backward walk. It alone undoes broadcasting and promotion, so that no rule has to. It carries
 * the gradient of a half float in float32, where many small parts still add up.
 */

import { isDifferentiable, widened } from "../core/dtype.ts";
import { formatShape, shapesAgree } from "../core/shape.ts";
import { attributed, invalid, StatusError } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import { currentScope, runIn, type Tensor, temporary, type Variable } from "../ops/context.ts";
import { onDevice, withDevice } from "../ops/placement.ts";
import { findOp } from "../ops/registry.ts";
import { onesLike, zerosLike } from "../ops/table/arrays/creation.ts";
import {
  broadcastLike,
  castTo,
  identity,
  shapeOnly,
  sumLike,
} from "../ops/table/arrays/structure.ts";
import { add } from "../ops/table/elementwise/arithmetic.ts";
import { BypassFinder, bypassError } from "./bypass.ts";
import type { GradientRegistry } from "./gradient-registry.ts";

export interface TapeEntry {
  readonly signature: Signature;
  readonly inputs: readonly Tensor[];
  readonly outputs: readonly Tensor[];
  /** The inputs that were tracked when the op ran. Watching one later does not reach back. */
  readonly tracked: readonly boolean[];
  /** The tensors whose values the rule reads. Of the others, only identity and spec remain. */
  readonly saved: readonly Tensor[];
  readonly origin: string | undefined;
}

export interface Seed {
  readonly target: Tensor;
  readonly gradient: Tensor | null | undefined;
}

export interface WalkOptions {
  readonly registry: GradientRegistry;
  readonly defaultZeros: boolean;
}

/** The gradient of the seeds' targets at every tensor between them and `sources`. */
export function backward(
  entries: readonly TapeEntry[],
  seeds: readonly Seed[],
  sources: readonly Tensor[],
  options: WalkOptions,
): Map<Tensor, Tensor> {
  const downstream = new Set(sources);
  const wantedBy = ({ inputs, tracked }: TapeEntry): boolean[] =>
    inputs.map((input, index) => tracked[index] && downstream.has(input));
  const [finder, bypassed] = [new BypassFinder(), new Set<TapeEntry>()];
  for (const entry of entries) {
    const wanted = wantedBy(entry);
    if (!wanted.includes(true)) continue;
    if (finder.isBypassed(entry.signature, entry.inputs, wanted, entry.outputs))
      bypassed.add(entry);
    for (const output of entry.outputs) if (isDifferentiable(output.dtype)) downstream.add(output);
  }

  const gradients = new Map<Tensor, Tensor>();
  const accumulate = (tensor: Tensor, gradient: Tensor): void => {
    gradients.set(tensor, accumulated(tensor, gradients.get(tensor), gradient));
  };
  for (const seed of seeds) {
    if (downstream.has(seed.target))
      accumulate(
        seed.target,
        withDevice(seed.target.device, () => seedGradient(seed)),
      );
  }

  for (const entry of entries.toReversed()) {
    const wanted = wantedBy(entry);
    const upstreams = entry.outputs.map((output) => gradients.get(output) ?? null);
    if (!wanted.includes(true) || upstreams.every((upstream) => upstream === null)) continue;
    if (bypassed.has(entry)) throw bypassError();
    inputGradients(entry, upstreams, wanted, options).forEach((gradient, index) => {
      if (gradient) accumulate(entry.inputs[index], gradient);
    });
  }
  return gradients;
}

/** A gradient lives where its tensor does, so one that comes from another device is copied. */
export function accumulated(
  { device }: Tensor | Variable,
  earlier: Tensor | undefined,
  part: Tensor,
): Tensor {
  const moved =
    device === undefined || device === part.device
      ? part
      : withDevice(device, () => identity(part));
  const wide = castTo(moved, widened(moved.dtype));
  return earlier ? add(earlier, wide) : wide;
}

export function checkSeed({ target, gradient }: Seed): void {
  if (!gradient || gradient.shape?.length === 0 || shapesAgree(gradient.shape, target.shape))
    return;
  const [needs, got] = [formatShape(target.shape), formatShape(gradient.shape)];
  throw invalid(`gradient: an output gradient must have its target's shape ${needs}, got ${got}`);
}

function seedGradient({ target, gradient }: Seed): Tensor {
  const dtype = widened(target.dtype);
  return gradient
    ? broadcastLike(castTo(accumulated(target, undefined, gradient), dtype), target)
    : onesLike(shapeOnly(target), { dtype });
}

function fitted(gradient: Tensor, input: Tensor): Tensor {
  const summed = sumLike(castTo(gradient, widened(gradient.dtype)), input);
  return castTo(summed, widened(input.dtype));
}

/** A gradient or tangent as a caller gets it: in the dtype of its tensor. */
export const rounded = (total: Tensor, { dtype }: Tensor | Variable): Tensor =>
  total.dtype === dtype ? total : withDevice(total.device, () => castTo(total, dtype));

/** Applies one op's rule, on the op's device and in the current scope, which owns the results. */
export function inputGradients(
  { signature, inputs, outputs, origin }: Omit<TapeEntry, "tracked" | "saved">,
  incoming: readonly (Tensor | null)[],
  wanted: readonly boolean[],
  { registry, defaultZeros }: WalkOptions,
): (Tensor | null)[] {
  const rule = registry.find(signature);
  if (typeof rule !== "function") {
    throw new StatusError("NOT_FOUND", `${signature.op}: no gradient is registered for this op`);
  }
  const { gradient: own, widensGradient } = findOp(signature.op);
  const takesWide = rule === own && widensGradient;
  const scope = currentScope();
  const gradients = attributed(`gradient of ${signature.op}`, () =>
    runIn(onDevice(scope.context, outputs[0].device), origin ?? scope.origin, () => {
      const upstreams = incoming.map((upstream, index) => {
        if (!upstream) return defaultZeros ? zerosLike(shapeOnly(outputs[index])) : null;
        return takesWide ? upstream : castTo(upstream, outputs[index].dtype);
      });
      return rule({ signature, inputs, outputs, upstreams, wanted }).map((gradient, index) =>
        gradient && wanted[index]
          ? withDevice(gradient.device, () => fitted(gradient, inputs[index]))
          : null,
      );
    }),
  );
  temporary(gradients.filter((gradient) => gradient !== null));
  return gradients;
}
