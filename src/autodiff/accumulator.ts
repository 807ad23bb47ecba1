/**
 * Forward mode. An op's gradient is linear in its upstream gradient, so differentiating it there
 * gives the op's effect on tangents, and no op needs a forward rule of its own.
 */

import { Counted, releaseAll } from "../core/counted.ts";
import { type DType, isDifferentiable, widened } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { shapesAgree } from "../core/shape.ts";
import { formatSpec } from "../core/spec.ts";
import { invalid } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import {
  type Context,
  type Placing,
  runIn,
  Tensor,
  temporary,
  type Variable,
} from "../ops/context.ts";
import { withDevice } from "../ops/placement.ts";
import { notDifferentiable } from "../ops/registry.ts";
import { zerosLike } from "../ops/table/arrays/creation.ts";
import { shapeOnly } from "../ops/table/arrays/structure.ts";
import { accumulated, inputGradients, rounded } from "./backward.ts";
import { BypassFinder, bypassError } from "./bypass.ts";
import { expand } from "./expand.ts";
import { standardGradients as registry } from "./gradient-registry.ts";
import { Tape } from "./tape.ts";
import { TapeContext } from "./tape-context.ts";

const firstPruneAt = 16;

export class Accumulator extends Counted {
  readonly bypasses = new BypassFinder();
  private readonly tangents = new Map<Tensor | Variable, Tensor>();
  private pruneAt = firstPruneAt;

  /** Watching a primal again adds to its tangent. */
  watch(context: Context, primal: Tensor | Variable, tangent: Tensor): void {
    if (!isDifferentiable(primal.dtype)) {
      throw invalid(`jvp: a primal must have a floating-point dtype, got ${primal.dtype}`, "dtype");
    }
    if (tangent.dtype !== primal.dtype || !shapesAgree(tangent.shape, primal.shape)) {
      throw invalid(
        `jvp: a tangent must be ${formatSpec(primal)}, as its primal is, got ${formatSpec(tangent)}`,
      );
    }
    if (primal instanceof Tensor) primal.noteWatched();
    const earlier = this.tangents.get(primal);
    this.adopt(primal, runIn(context, undefined, () => [accumulated(primal, earlier, tangent)])[0]);
    earlier?.release();
  }

  /** That of a half float is in float32. */
  tangentOf(primal: Tensor | Variable): Tensor | null {
    return this.tangents.get(primal) ?? null;
  }

  /** The tangents in their primals' dtypes, which the caller owns. */
  read(context: Context, primals: readonly (Tensor | Variable)[]): (Tensor | null)[] {
    return runIn(context, undefined, () =>
      primals.map((primal) => {
        const tangent = this.tangentOf(primal);
        return tangent && rounded(tangent, primal);
      }),
    );
  }

  follows(x: Tensor | Variable): boolean {
    return this.tangents.has(x);
  }

  /** Takes over the reference to `tangent`. */
  adopt(primal: Tensor | Variable, tangent: Tensor): void {
    this.tangents.set(primal, tangent);
    if (this.tangents.size >= this.pruneAt) this.prune();
  }

  /** Drops the tangents of tensors that are gone. */
  prune(): void {
    for (const [primal, tangent] of this.tangents) {
      if (primal.references > 0) continue;
      this.tangents.delete(primal);
      tangent.release();
    }
    this.pruneAt = Math.max(firstPruneAt, 2 * this.tangents.size);
  }

  protected override dispose(): void {
    releaseAll(this.tangents.values());
  }
}

/** Tangents are computed in the wrapped context, so an accumulator never sees its own ops. */
export class AccumulatorContext implements Context {
  constructor(
    private readonly inner: Context,
    private readonly accumulator: Accumulator,
  ) {}

  get defaultFloat(): DType {
    return this.inner.defaultFloat;
  }

  get placing(): Placing | undefined {
    return this.inner.placing;
  }

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    const { inner, accumulator } = this;
    const tangents = inputs.map((input) => accumulator.tangentOf(input));
    const rule = registry.find(signature);
    if (rule === notDifferentiable || tangents.every((tangent) => !tangent))
      return inner.execute(signature, inputs, origin);
    const expanded = rule === undefined && expand(this, signature, inputs, origin);
    if (expanded) return expanded;
    return runIn(inner, origin, () => {
      const outputs = temporary(inner.execute(signature, inputs, origin));
      const floats = outputs.filter(({ dtype }) => isDifferentiable(dtype));
      if (floats.length === 0) return outputs;
      const wanted = tangents.map((tangent) => tangent !== null);
      if (accumulator.bypasses.isBypassed(signature, inputs, wanted, outputs)) throw bypassError();
      const tape = new Tape();
      try {
        const upstreams = outputs.map((output) =>
          floats.includes(output)
            ? withDevice(output.device, () =>
                zerosLike(shapeOnly(output), { dtype: widened(output.dtype) }),
              )
            : null,
        );
        const sources = upstreams.filter((upstream) => upstream !== null);
        for (const source of sources) tape.watch(source);
        const entry = { signature, inputs, outputs, origin };
        const gradients = runIn(new TapeContext(inner, tape), origin, () =>
          inputGradients(entry, upstreams, wanted, { registry, defaultZeros: false }),
        );
        const targets = temporary(gradients.filter((gradient) => gradient !== null));
        const outputGradients = tangents.filter((_, at) => gradients[at]);
        tape
          .gradient(inner, { targets, sources, outputGradients }, origin)
          .forEach((tangent, at) => {
            if (tangent) accumulator.adopt(floats[at], tangent);
          });
        return outputs;
      } finally {
        tape.release();
      }
    });
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return this.inner.scalar(value, dtype);
  }

  read(variable: Variable): Tensor {
    const value = this.inner.read(variable);
    const tangent = this.accumulator.tangentOf(variable);
    if (tangent) this.accumulator.adopt(value, tangent.retain());
    return value;
  }

  assign(variable: Variable, value: Tensor): void {
    this.inner.assign(variable, value);
  }
}
