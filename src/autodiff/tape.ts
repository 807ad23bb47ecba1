/** A record of the ops that depend on watched tensors. `backward.ts` walks it. */

import { Counted, releaseAll } from "../core/counted.ts";
import { isDifferentiable } from "../core/dtype.ts";
import { StatusError } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import { type Context, runIn, type Tensor, Variable } from "../ops/context.ts";
import { withDevice } from "../ops/placement.ts";
import { notDifferentiable } from "../ops/registry.ts";
import { zerosLike } from "../ops/table/arrays/creation.ts";
import { shapeOnly } from "../ops/table/arrays/structure.ts";
import { add } from "../ops/table/elementwise/arithmetic.ts";
import { checkSeed, rounded, type Seed, type TapeEntry } from "./backward.ts";
import { type GradientRegistry, standardGradients } from "./gradient-registry.ts";
import { gradientsOf } from "./replay.ts";

export interface TapeOptions {
  /** Allows more than one call of `gradient`. */
  readonly persistent?: boolean;
  /** Gives rules zeros, not null, for the outputs of an op that have no gradient. */
  readonly defaultZeros?: boolean;
  readonly registry?: GradientRegistry;
}

export interface GradientRequest {
  readonly targets: readonly Tensor[];
  readonly sources: readonly (Tensor | Variable)[];
  /** One for each target; null stands for ones. */
  readonly outputGradients?: readonly (Tensor | null)[];
  readonly unconnected?: "none" | "zero";
  /** Is told of each source that the targets do not depend on. */
  onUnconnected?(source: Tensor | Variable): void;
}

interface TapeContents {
  readonly options: TapeOptions;
  readonly isSpent: boolean;
  readonly entries: readonly TapeEntry[];
  readonly reads: ReadonlyMap<Variable, readonly Tensor[]>;
}

const firstPruneAt = 256;

export class Tape extends Counted {
  readonly registry: GradientRegistry;
  private entries: TapeEntry[] = [];
  private tracked = new WeakSet<Tensor>();
  private reads = new Map<Variable, Tensor[]>();
  /** For a tensor that went into an op with no gradient, that op. */
  private readonly deadEnds = new WeakMap<Tensor, string>();
  private pruneAt = firstPruneAt;
  private spent = false;

  constructor(private readonly options: TapeOptions = {}) {
    super();
    this.registry = options.registry ?? standardGradients;
  }

  watch(tensor: Tensor): void {
    if (this.spent || !isDifferentiable(tensor.dtype)) return;
    this.tracked.add(tensor);
    tensor.noteWatched();
  }

  /** A variable's gradient is the sum of the gradients of its reads. */
  watchRead(variable: Variable, value: Tensor): void {
    if (this.spent || !isDifferentiable(variable.dtype)) return;
    this.tracked.add(value);
    const reads = this.reads.get(variable) ?? [];
    reads.push(value);
    this.reads.set(variable, reads);
  }

  tracks(tensor: Tensor): boolean {
    return this.tracked.has(tensor);
  }

  /** Whether an op on it would be recorded. */
  follows(x: Tensor | Variable): boolean {
    return x instanceof Variable ? !this.spent && isDifferentiable(x.dtype) : this.tracks(x);
  }

  hasRead(variable: Variable): boolean {
    return this.reads.has(variable);
  }

  record(
    signature: Signature,
    inputs: readonly Tensor[],
    outputs: Tensor[],
    origin?: string,
  ): void {
    const blocks = this.registry.find(signature) === notDifferentiable;
    if (blocks || !outputs.some(({ dtype }) => isDifferentiable(dtype))) {
      for (const input of inputs) this.deadEnds.set(input, signature.op);
      return;
    }
    const wanted = inputs.map((input) => this.tracks(input));
    const read = this.registry.tensorsRead(signature, wanted);
    const saved = [...inputs, ...outputs].filter((_, index) => read[index]);
    for (const tensor of saved) tensor.retain();
    for (const output of outputs) this.watch(output);
    this.entries.push({ signature, inputs, outputs: [...outputs], tracked: wanted, saved, origin });
    if (this.entries.length >= this.pruneAt) this.prune();
  }

  /** One gradient for each source, computed in `context`, which may hold other tapes. */
  gradient(context: Context, request: GradientRequest, origin?: string): (Tensor | null)[] {
    if (this.spent) {
      const message = "this tape has given its gradient; make it persistent to ask more than once";
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    const { entries, reads, tracked, registry } = this;
    const { targets, sources, outputGradients, unconnected } = request;
    const leaves = sources.map((s) => (s instanceof Variable ? (reads.get(s) ?? []) : [s]));
    const seeds: Seed[] = targets.map((target, i) => ({ target, gradient: outputGradients?.[i] }));
    seeds.forEach(checkSeed);
    const watched = leaves.flat().filter((leaf) => tracked.has(leaf));
    // Spent first, so that a tape which is still active does not record its own backward ops.
    if (!this.options.persistent) this.spend();
    try {
      return runIn(context, origin, () => {
        const defaultZeros = this.options.defaultZeros ?? false;
        const gradients = gradientsOf([...entries], seeds, watched, { registry, defaultZeros });
        const found = new Map(watched.map((leaf, at) => [leaf, gradients[at]]));
        return sources.map((source, index) => {
          const parts = leaves[index].flatMap((leaf) => found.get(leaf) ?? []);
          if (parts.length > 0)
            return rounded(
              parts.reduce((total, part) => add(total, part)),
              source,
            );
          request.onUnconnected?.(source);
          return unconnected === "zero"
            ? withDevice(source.device, () => zerosLike(shapeOnly(source)))
            : null;
        });
      });
    } finally {
      if (this.spent) for (const { saved } of entries) releaseAll(saved);
    }
  }

  /** For each source, why it would get no gradient. Ask before `gradient` spends the tape. */
  explainer(): (source: Tensor | Variable) => string {
    const { entries, reads, tracked, deadEnds } = this;
    let traced = false;
    return (source) => {
      if (!isDifferentiable(source.dtype)) return `its dtype, ${source.dtype}, has no gradients`;
      const leaves =
        source instanceof Variable ? reads.get(source) : tracked.has(source) && [source];
      if (!leaves)
        return source instanceof Variable
          ? "it was not read while the tape was recording"
          : "the tape was not watching it";
      for (const { inputs, outputs } of traced ? [] : entries.toReversed()) {
        const op = outputs.map((output) => deadEnds.get(output)).find(Boolean);
        if (op) for (const input of inputs) deadEnds.set(input, op);
      }
      traced = true;
      const op = leaves.map((leaf) => deadEnds.get(leaf)).find(Boolean);
      const reason = "no recorded op leads from it to the target";
      return op ? `${reason}; it flows into ${op}, which passes no gradient` : reason;
    };
  }

  /** For a snapshot. */
  contents(): TapeContents {
    this.prune();
    const { options, spent: isSpent, entries, reads } = this;
    return { options, isSpent, entries, reads };
  }

  /** Drops the entries that no tensor still in use depends on. */
  prune(): void {
    const held = new Map<Tensor, number>();
    for (const { saved } of this.entries) {
      for (const tensor of saved) held.set(tensor, (held.get(tensor) ?? 0) + 1);
    }
    const needed = new Set<Tensor>();
    const inUse = (tensor: Tensor) =>
      needed.has(tensor) || tensor.references > (held.get(tensor) ?? 0);
    const kept: TapeEntry[] = [];
    const dropped: TapeEntry[] = [];
    for (const entry of this.entries.toReversed()) {
      const keep = entry.outputs.some(inUse);
      (keep ? kept : dropped).push(entry);
      if (keep) for (const input of entry.inputs) needed.add(input);
    }
    for (const { saved } of dropped) releaseAll(saved);
    this.entries = kept.reverse();
    this.pruneAt = Math.max(firstPruneAt, 2 * kept.length);
  }

  protected override dispose(): void {
    for (const { saved } of this.entries) releaseAll(saved);
    this.spend();
  }

  /** From then on it records nothing. Whoever has its entries releases what they saved. */
  spend(): void {
    [this.entries, this.tracked, this.reads, this.spent] = [[], new WeakSet(), new Map(), true];
  }
}
