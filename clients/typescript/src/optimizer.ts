/** Optimisers over nests of variables. Their state and their steps are on the server. */

import { run, wireAttrs } from "./dispatch.ts";
import { callSite, invalid, premature } from "./errors.ts";
import { Handle } from "./handle.ts";
import { leavesLike, leavesOf, mapLeaves, pathsOf } from "./nest.ts";
import { owned, scope } from "./scope.ts";
import { Tensor, type TensorLike, type TensorState } from "./tensor.ts";
import { upload } from "./upload.ts";
import { Variable } from "./variable.ts";
import type { Outcome } from "./wire/channel.ts";

/** JavaScript would quietly accept a setting that nothing reads. */
const sealed: ProxyHandler<Optimizer> = {
  set(optimizer, name, value) {
    if (name !== "lr")
      throw invalid(`setting ${String(name)} would have no effect; only lr can be set later`);
    return !!optimizer.lr.assign(value);
  },
};

/** The state is made at once and held in variables, so `step` can be traced. */
export abstract class Optimizer {
  /** The learning rate. Assigning it also reaches functions that are already traced. */
  readonly lr: Variable;
  private readonly remote: Handle;
  private readonly nesting: unknown;
  private readonly outcome: Outcome = {};
  private readonly stateNames: string[];

  protected constructor(rule: string, params: object, lr: number, slots: string[], more: object) {
    const leaves = leavesOf(params);
    if (leaves.length === 0 || !leaves.every((leaf) => leaf instanceof Variable))
      throw invalid("an optimiser needs a nest of Variables");
    if (typeof lr !== "number")
      throw invalid("an optimiser's second argument is its learning rate");
    const [{ session }] = leaves;
    if (session.traces.length > 0)
      throw premature("an optimiser cannot be made while tracing; make it outside the function");
    const names = pathsOf(params).map((path) => path.join("/") || "0");
    const named = leaves.map((leaf, at) => [names[at], leaf.idIn(session, rule)]);
    const perParameter = ["skipped", ...slots].flatMap((slot) =>
      names.map((name) => `${slot}/${name}`),
    );
    this.stateNames = ["lr", "step", ...perParameter];
    const first = session.channel.reserveIds(2);
    this.nesting = mapLeaves(params, () => null);
    this.remote = new Handle(session, first);
    this.lr = Variable.wrap(session, first + 1, { dtype: "float64", shape: [] });
    session.channel.post({
      command: ["optimizer", first, rule, named, { ...wireAttrs(rule, session, more), lr }],
      site: callSite(),
      inputs: leaves.map((leaf) => leaf.state),
      outputs: [this.outcome, this.lr.state],
    });
    // biome-ignore lint/correctness/noConstructorReturn: only a proxy sees unknown names being set.
    return new Proxy(this, sealed);
  }

  /** Updates the parameters from gradients nested as they are. Null leaves one unchanged. */
  step(grads: object): void {
    const gradients = leavesLike(this.nesting, grads, "step: grads") as (TensorLike | null)[];
    this.assign("step", gradients, (ids) => ids);
  }

  /** A snapshot of the state, without the parameters. Its names hold their paths. */
  stateDict(): Record<string, Tensor> {
    const { session } = this.remote;
    const names = this.stateNames;
    const first = session.channel.reserveIds(names.length);
    const outputs = names.map((): TensorState => ({}));
    const command = ["read_state", first, this.remote.idIn(session, "stateDict"), names];
    session.channel.post({ command, site: callSite(), inputs: [this.outcome], outputs });
    const read = names.map((_, at) => new Tensor(session, first + at, outputs[at]));
    const entries = names.map((name, at) => [name, run("identity", [read[at]])]);
    for (const tensor of read) tensor.dispose();
    return Object.fromEntries(entries);
  }

  /** Returns to a snapshot. If it does not fit, nothing changes and the next read throws. */
  loadStateDict(state: Readonly<Record<string, TensorLike>>): void {
    const names = Object.keys(state);
    this.assign("load_state", Object.values(state), (ids) => ids.map((id, at) => [names[at], id]));
  }

  /** Frees the state, which no scope does. */
  dispose(): void {
    this.remote.dispose();
    this.lr.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  private assign(
    name: string,
    values: readonly (TensorLike | null)[],
    argument: (ids: (number | null)[]) => unknown,
  ): void {
    const { session } = this.remote;
    scope(() => {
      const tensors = values.map((x) =>
        x === null || x instanceof Tensor ? x : owned(upload(session, x, exactly(x))),
      );
      const ids = tensors.map((tensor) => tensor?.idIn(session, name) ?? null);
      session.postAssignment(
        [name, this.remote.idIn(session, name), argument(ids)],
        [this.outcome, ...tensors.flatMap((tensor) => tensor?.state ?? [])],
      );
    });
  }
}

/** The server converts these to the state's dtypes, so the default float must not round them first. */
const exactly = (value: TensorLike) =>
  typeof value === "number"
    ? ({ dtype: Number.isInteger(value) ? "int64" : "float64" } as const)
    : {};
