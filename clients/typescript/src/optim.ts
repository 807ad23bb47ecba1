/** Optimisers over nests of variables. */

import { clip } from "./arrays.ts";
import { run, runMany } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { leavesLike, leavesOf, mapLeaves } from "./nest.ts";
import { optionsOf } from "./options.ts";
import { owned, scope } from "./scope.ts";
import type { Session } from "./session.ts";
import { Tensor, type TensorLike } from "./tensor.ts";
import { upload } from "./upload.ts";
import { Variable } from "./variable.ts";

export { adamStep, adamwStep, sgdStep } from "./ops/optim.ts";

/** Assigns all or nothing: the outputs of one op fail together. */
function assignTogether(variables: readonly Variable[], values: readonly Tensor[]): void {
  const checked = runMany("identity_n", values, {}, values.length);
  for (const [at, variable] of variables.entries()) variable.assign(checked[at]);
}

const constant = (
  session: Session,
  value: number | bigint,
  dtype: "float32" | "float64" | "int64",
) => owned(upload(session, value, { dtype }));

/** Promotion gives half-precision parameters float32 state. */
const zeroState = (parameter: Variable): Tensor =>
  run("add", [run("zeros_like", [parameter]), constant(parameter.session, 0, "float32")]);

/** The state is made at once and held in variables, so `step` can be traced. */
abstract class Optimizer {
  /** The learning rate. Assigning it also reaches functions that are already traced. */
  readonly lr: Variable;
  private readonly steps: Variable;
  private readonly variables: Variable[];
  private readonly slots: [name: string, each: Variable[]][];

  protected constructor(
    private readonly params: object,
    lr: number,
    slots: readonly string[],
  ) {
    const leaves = leavesOf(params);
    if (leaves.length === 0 || !leaves.every((leaf) => leaf instanceof Variable))
      throw invalid("an optimiser needs a nest of Variables");
    if (typeof lr !== "number")
      throw invalid("an optimiser's second argument is its learning rate");
    const [{ session }] = leaves;
    const slot = (parameter: Variable) => scope(() => new Variable(zeroState(parameter)));
    this.variables = leaves;
    this.lr = scope(() => new Variable(constant(session, lr, "float64")));
    this.steps = scope(() => new Variable(constant(session, 0n, "int64")));
    this.slots = slots.map((name) => [name, leaves.map(slot)]);
  }

  /** Updates the parameters from gradients nested as they are. Null leaves one unchanged. */
  step(grads: object): void {
    const gradients = leavesLike(this.params, grads, "step: grads") as (TensorLike | null)[];
    scope(() => {
      const step = run("add", [this.steps, 1]);
      const [variables, values] = [[this.steps], [step]];
      for (const [at, parameter] of this.variables.entries()) {
        const gradient = gradients[at];
        if (gradient === null) continue;
        const state = this.slots.map(([, each]) => each[at]);
        variables.push(parameter, ...state);
        values.push(...this.update(parameter, gradient, state, step).slice(0, 1 + state.length));
      }
      assignTogether(variables, values);
    });
  }

  /** A snapshot of the state, without the parameters. */
  stateDict(): Record<string, Tensor> {
    return mapLeaves(this.state(), (v) => (v as Variable).readValue()) as Record<string, Tensor>;
  }

  /** Returns to a snapshot. */
  loadStateDict(state: Readonly<Record<string, TensorLike>>): void {
    const own = this.state();
    const values = leavesLike(own, state, "loadStateDict: the state") as TensorLike[];
    for (const [at, variable] of Object.values(own).entries()) variable.assign(values[at]);
  }

  /** Frees the state, which no scope does. */
  dispose(): void {
    for (const variable of Object.values(this.state())) variable.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** The parameter's new value, then its new state. */
  protected abstract update(
    parameter: Variable,
    gradient: TensorLike,
    state: readonly Variable[],
    step: Tensor,
  ): Tensor[];

  private state(): Record<string, Variable> {
    const slots = this.slots.flatMap(([name, each]) => each.map((v, at) => [`${name}/${at}`, v]));
    return { lr: this.lr, step: this.steps, ...Object.fromEntries(slots) };
  }
}

export type { Optimizer };

export interface SGDOptions {
  readonly momentum?: number;
  readonly nesterov?: boolean;
  readonly weightDecay?: number;
}

/** Gradient descent, with momentum if asked for. */
export class SGD extends Optimizer {
  constructor(
    params: object,
    lr: number,
    private readonly options: SGDOptions = {},
  ) {
    super(params, lr, optionsOf("SGD", options).momentum ? ["velocity"] : []);
  }

  protected update(
    parameter: Variable,
    gradient: TensorLike,
    state: readonly Variable[],
  ): Tensor[] {
    const velocity = state[0] ?? zeroState(parameter);
    return runMany("sgd_step", [parameter, gradient, velocity, this.lr], this.options, 2);
  }
}

export interface AdamOptions {
  /** 0.9 and 0.999 by default. */
  readonly betas?: readonly [number, number];
  readonly eps?: number;
  readonly weightDecay?: number;
}

/** Adam. `weightDecay` is added to the gradient; see `AdamW` for the decoupled kind. */
export class Adam extends Optimizer {
  protected readonly op: string = "adam_step";
  private readonly attrs: object;

  constructor(params: object, lr = 1e-3, options?: AdamOptions) {
    const { betas = [0.9, 0.999], ...rest } = optionsOf("Adam", options);
    if (betas.length !== 2 || !betas.every((beta) => beta >= 0 && beta < 1))
      throw invalid(`betas must be two numbers from 0 up to 1, got ${betas}`);
    super(params, lr, ["first_moment", "second_moment"]);
    this.attrs = { beta1: betas[0], beta2: betas[1], ...rest };
  }

  protected update(
    parameter: Variable,
    gradient: TensorLike,
    state: readonly Variable[],
    step: Tensor,
  ): Tensor[] {
    return runMany(this.op, [parameter, gradient, ...state, step, this.lr], this.attrs, 3);
  }
}

/** Adam with decoupled weight decay, of 0.01 by default. */
export class AdamW extends Adam {
  protected override readonly op = "adamw_step";
}

/** Scales a nest of gradients to a joint norm of at most `maxNorm`. Also gives the old norm. */
export function clipByGlobalNorm<Grads extends object>(
  grads: Grads,
  maxNorm: TensorLike,
): [clipped: Grads, norm: Tensor] {
  const tensors = leavesOf(grads).filter((leaf) => leaf instanceof Tensor);
  const outputs = runMany("clip_to_norm", [maxNorm, ...tensors], {}, tensors.length + 1);
  const clipped = mapLeaves(grads, (leaf) => (leaf instanceof Tensor ? outputs.shift() : leaf));
  return [clipped as Grads, outputs[0]];
}

/** Clips each element of a nest of gradients to the range from `-limit` to `limit`. */
export function clipByValue<Grads extends object>(grads: Grads, limit: number): Grads {
  return mapLeaves(grads, (g) => (g instanceof Tensor ? clip(g, -limit, limit) : g)) as Grads;
}
