/**
 * An eager loop fills its tape in the same way each turn. So the ops of a backward walk are kept,
 * and run again for the next tape of that structure, with no rule called and nothing checked.
 */

import { LRUCache } from "lru-cache";
import type { DType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { formatSpec } from "../core/spec.ts";
import { TracedTensor } from "../graph/tracing-context.ts";
import type { Signature } from "../ir/graph.ts";
import {
  type Context,
  currentScope,
  type Placing,
  runIn,
  type Tensor,
  temporary,
  type Variable,
} from "../ops/context.ts";
import { findOp } from "../ops/registry.ts";
import { prepare } from "../ops/signature.ts";
import { backward, type Seed, type TapeEntry, type WalkOptions } from "./backward.ts";

/** Tensors go by number: first those of the tape, then what each step makes. */
type Step =
  | {
      readonly signature: Signature;
      readonly inputs: readonly number[];
      readonly origin: string | undefined;
    }
  | { readonly value: Scalar; readonly dtype: DType };

interface Walk {
  readonly steps: readonly Step[];
  readonly gradients: readonly (number | undefined)[];
}

/** Longer tapes are rarely seen twice. */
const mostEntries = 10_000;

const walks = new LRUCache<string, Walk>({
  maxSize: 200_000,
  sizeCalculation: ({ steps }, key) => 1 + steps.length + (key.length >> 6),
});

class Numbering {
  readonly tensors: Tensor[] = [];
  private readonly numbers = new Map<Tensor, number>();

  of(tensor: Tensor): number {
    const known = this.numbers.get(tensor);
    if (known !== undefined) return known;
    this.numbers.set(tensor, this.tensors.length);
    return this.tensors.push(tensor) - 1;
  }

  /** For a tensor that a step made, which takes the next number even if it has one. */
  add(tensor: Tensor): void {
    this.numbers.set(tensor, this.tensors.push(tensor) - 1);
  }
}

class Recorder implements Context {
  readonly steps: Step[] = [];
  /** False once a rule has used something that the tape does not hold. */
  isRepeatable = true;

  constructor(
    private readonly inner: Context,
    private readonly numbering: Numbering,
  ) {}

  get defaultFloat(): DType {
    return this.inner.defaultFloat;
  }

  get placing(): Placing | undefined {
    return this.inner.placing;
  }

  numberOf(tensor: Tensor): number {
    const known = this.numbering.tensors.length;
    const number = this.numbering.of(tensor);
    if (number >= known) this.isRepeatable = false;
    return number;
  }

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    this.steps.push({ signature, inputs: inputs.map((input) => this.numberOf(input)), origin });
    const outputs = this.inner.execute(signature, inputs, origin);
    for (const output of outputs) this.numbering.add(output);
    return outputs;
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    this.steps.push({ value, dtype });
    const made = this.inner.scalar(value, dtype);
    this.numbering.add(made);
    return made;
  }

  read(variable: Variable): Tensor {
    this.isRepeatable = false;
    return this.inner.read(variable);
  }

  assign(variable: Variable, value: Tensor): void {
    this.isRepeatable = false;
    this.inner.assign(variable, value);
  }
}

function structureOf(
  entries: readonly TapeEntry[],
  seeds: readonly Seed[],
  sources: readonly Tensor[],
  numbering: Numbering,
): string {
  const numbers: number[] = [];
  const origins: (number | string)[] = [];
  for (const { signature, inputs, outputs, tracked, origin } of entries) {
    if (origin !== undefined) origins.push(numbers.length, origin);
    numbers.push(signature.id);
    for (const [at, input] of inputs.entries())
      numbers.push(2 * numbering.of(input) + Number(tracked[at]));
    for (const output of outputs) numbers.push(numbering.of(output));
  }
  const ends = seeds.map(({ target, gradient }) =>
    [target, gradient].map((tensor) => tensor && numbering.of(tensor) + formatSpec(tensor)),
  );
  const rest = JSON.stringify([origins, ends, sources.map((source) => numbering.of(source))]);
  return rest + Buffer.from(new Int32Array(numbers).buffer).toString("latin1");
}

/** Where an op would run that has no inputs to follow: in the scope around the walk, if any. */
function defaultDevice({ placing, defaultFloat }: Context): string | undefined {
  return placing?.(prepare(findOp("zeros"), { shape: [], dtype: null }, [], defaultFloat), []);
}

/** Across devices a walk also depends on where each result lands, and in a trace it runs but once. */
const areAllOn = (device: string | undefined, tensors: readonly Tensor[]): boolean =>
  tensors.every((x) => !(x instanceof TracedTensor) && (x.device ?? device) === device);

function replay({ steps, gradients }: Walk, tensors: Tensor[]): (Tensor | null)[] {
  const { context } = currentScope();
  for (const step of steps) {
    const made =
      "signature" in step
        ? context.execute(
            step.signature,
            step.inputs.map((at) => tensors[at]),
            step.origin,
          )
        : [context.scalar(step.value, step.dtype)];
    for (const tensor of temporary(made)) tensors.push(tensor);
  }
  return gradients.map((at) => (at === undefined ? null : tensors[at]));
}

/** Each source's gradient, owned by the current scope. */
export function gradientsOf(
  entries: readonly TapeEntry[],
  seeds: readonly Seed[],
  sources: readonly Tensor[],
  options: WalkOptions,
): (Tensor | null)[] {
  const { context, origin } = currentScope();
  const walk = () => {
    const found = backward(entries, seeds, sources, options);
    return sources.map((source) => found.get(source) ?? null);
  };
  if (entries.length > mostEntries || options.registry.isCustom) return walk();
  const numbering = new Numbering();
  const structure = structureOf(entries, seeds, sources, numbering);
  const device = numbering.tensors.find((tensor) => tensor.device)?.device;
  if (!areAllOn(device, numbering.tensors)) return walk();
  const settings = [options.defaultZeros, context.defaultFloat, origin];
  const key = JSON.stringify([settings, device, defaultDevice(context)]) + structure;
  const known = walks.get(key);
  if (known) return replay(known, numbering.tensors);
  const recorder = new Recorder(context, numbering);
  const found = runIn(recorder, origin, walk);
  temporary(found.filter((gradient) => gradient !== null));
  const gradients = found.map((gradient) => (gradient ? recorder.numberOf(gradient) : undefined));
  if (recorder.isRepeatable && areAllOn(device, numbering.tensors))
    walks.set(key, { steps: recorder.steps, gradients });
  return found;
}
