/**
 * Runs compositions and gradient rules on half floats in float32, so that none of them rounds
 * between its parts. `define.ts` applies this to every op; lowerings get it from the builder.
 */

import { type DType, isHalf, widened } from "../core/dtype.ts";
import type { TensorSpec } from "../core/spec.ts";
import type { Attrs, Signature } from "../ir/graph.ts";
import { apply } from "./apply.ts";
import { currentScope, runIn, Tensor } from "./context.ts";
import { type Backward, findOp, type GradientRule } from "./registry.ts";
import { SpecContext } from "./spec-context.ts";

type Compose = (inputs: readonly Tensor[], attrs: Attrs) => readonly Tensor[];

const hasHalf = (specs: readonly TensorSpec[]): boolean => specs.some(({ dtype }) => isHalf(dtype));

/** By name, since `astype` is itself defined through this module. */
const cast = (x: Tensor, dtype: DType): Tensor =>
  x.dtype === dtype ? x : apply(findOp("astype"), [x], { dtype })[0];

const widen = (x: Tensor): Tensor => cast(x, widened(x.dtype));

const wideStandIn = ({ dtype, shape, device }: Tensor): Tensor =>
  new Tensor({ dtype: widened(dtype), shape }, device);

/** The results have the dtypes that `compose` gives the inputs as they are. */
export function composedInFloat32(compose: Compose): Compose {
  return (inputs, attrs) => {
    if (!hasHalf(inputs)) return compose(inputs, attrs);
    const dryRun = new SpecContext(currentScope().context.defaultFloat);
    const standIns = inputs.map((spec) => new Tensor(spec));
    const specs = runIn(dryRun, undefined, () => compose(standIns, attrs));
    return compose(inputs.map(widen), attrs).map((output, at) => cast(output, specs[at].dtype));
  };
}

/** Which of the inputs, then outputs, the rule reads. A tape keeps no others, so none may be cast. */
function readBy(rule: GradientRule, { signature, wanted, ...given }: Backward): boolean[] {
  const [inputs, outputs, upstreams] = [given.inputs, given.outputs, given.outputs].map((side) =>
    side.map(wideStandIn),
  );
  const dryRun = new SpecContext(signature.defaultFloat);
  const gradients = runIn(dryRun, undefined, () =>
    rule({ signature, inputs, outputs, upstreams, wanted }),
  );
  return [...inputs, ...outputs].map((x) => dryRun.used.has(x) || gradients.includes(x));
}

/**
 * Unless the op is `exact`, outputs that the rule reads are computed again without their rounding,
 * which a formula such as `1 - output` would magnify.
 */
export function differentiatedInFloat32(rule: GradientRule, exact: boolean): GradientRule {
  const known = new WeakMap<Signature, Map<string, boolean[]>>();
  return (backward) => {
    const { signature, wanted } = backward;
    if (!hasHalf(signature.inputs) && !hasHalf(signature.outputs)) return rule(backward);
    const byWanted = known.get(signature) ?? new Map<string, boolean[]>();
    const read = byWanted.get(wanted.join()) ?? readBy(rule, backward);
    known.set(signature, byWanted.set(wanted.join(), read));

    const outputsRead = read.slice(backward.inputs.length);
    const again = !exact && hasHalf(backward.outputs.filter((_, at) => outputsRead[at]));
    const inputs = backward.inputs.map((x, at) => (again || read[at] ? widen(x) : wideStandIn(x)));
    const results = again ? apply(findOp(signature.op), inputs, signature.attrs) : backward.outputs;
    const outputs = results.map((y, at) => (outputsRead[at] ? widen(y) : wideStandIn(y)));
    const upstreams = backward.upstreams.map((upstream) => upstream && widen(upstream));
    return rule({ signature, inputs, outputs, upstreams, wanted });
  };
}

/** For `scalarDType`: a rate or a limit is no element of the tensors, so it is not rounded like one. */
export const settingDType = (_attrs: unknown, _kind: unknown, ofTensors: DType | null) =>
  ofTensors && isHalf(ofTensors) ? widened(ofTensors) : null;
