/** Finds the gradient rule of an op: one registered here, or else the one in its record. */

import { releaseAll } from "../core/counted.ts";
import { isKnown } from "../core/shape.ts";
import { StatusError } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import { runIn, Tensor } from "../ops/context.ts";
import { isDynamic, isMeasured } from "../ops/dynamic.ts";
import { findOp, type GradientRule, type notDifferentiable } from "../ops/registry.ts";
import { SpecContext } from "../ops/spec-context.ts";
import { byRunningAgain } from "../ops/table/control.ts";

type Entry = GradientRule | typeof notDifferentiable;

export class GradientRegistry {
  private readonly overrides = new Map<string, Entry>();
  private readonly reads = new WeakMap<Signature, Map<string, readonly boolean[]>>();

  get isCustom(): boolean {
    return this.overrides.size > 0;
  }

  register(op: string, rule: Entry): void {
    if (this.overrides.has(findOp(op).name)) {
      throw new StatusError("ALREADY_EXISTS", `${op} already has a registered gradient`);
    }
    this.overrides.set(op, rule);
  }

  find(signature: Signature): Entry | undefined {
    const { op } = signature;
    // Such a function's parts have no shapes until it runs, so it cannot be taken apart here.
    if (findOp(op).inlined && isMeasured(signature)) return byRunningAgain;
    // Running these again would only meet them again, so they are taken apart as soon as they can be.
    if (
      (findOp(op).wraps || op === "vjp") &&
      !isDynamic(signature) &&
      signature.inputs.every(({ shape }) => isKnown(shape))
    )
      return undefined;
    return this.overrides.get(op) ?? findOp(op).gradient;
  }

  /**
   * Which of an op's inputs, then outputs, its rule reads. A dry run of the rule tells, so no op
   * has to declare it and none can declare it wrongly.
   */
  tensorsRead(signature: Signature, wanted: readonly boolean[]): readonly boolean[] {
    const byWanted = this.reads.get(signature) ?? new Map<string, readonly boolean[]>();
    this.reads.set(signature, byWanted);
    const key = wanted.join();
    const read = byWanted.get(key) ?? this.dryRun(signature, wanted);
    byWanted.set(key, read);
    return read;
  }

  private dryRun(signature: Signature, wanted: readonly boolean[]): boolean[] {
    const standIns = (side: "inputs" | "outputs") =>
      signature[side].map((spec) => new Tensor(spec));
    const [inputs, outputs, upstreams] = [
      standIns("inputs"),
      standIns("outputs"),
      standIns("outputs"),
    ];
    const tensors = [...inputs, ...outputs];
    const rule = this.find(signature);
    if (typeof rule !== "function") return tensors.map(() => false);
    const context = new SpecContext(signature.defaultFloat);
    try {
      const gradients = runIn(context, undefined, () =>
        rule({ signature, inputs, outputs, upstreams, wanted }),
      );
      releaseAll(gradients);
      return tensors.map((tensor) => context.used.has(tensor) || gradients.includes(tensor));
    } catch (error) {
      // The forward op must not fail for it. The error comes again if the gradient is asked for.
      if (error instanceof StatusError) return tensors.map(() => true);
      throw error;
    }
  }
}

export const standardGradients = new GradientRegistry();
