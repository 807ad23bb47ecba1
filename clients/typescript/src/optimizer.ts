/** Optimisers over nests of variables. Their state and their steps are on the server. */

import { asarray } from "./arrays.ts";
import { run, wireAttrs } from "./dispatch.ts";
import { callSite, invalid, premature } from "./errors.ts";
import { Handle } from "./handle.ts";
import { guard } from "./modes.ts";
import { isContainer, leavesLike, leavesOf, mapLeaves, pathsOf } from "./nest.ts";
import { frozen, modulesIn, Tree } from "./nn/tree.ts";
import { optionsOf } from "./options.ts";
import { onWire, Schedule } from "./schedules.ts";
import { owned, scope } from "./scope.ts";
import { Tensor, type TensorLike, type TensorState } from "./tensor.ts";
import { requireSync } from "./trace.ts";
import { upload } from "./upload.ts";
import { Variable } from "./variable.ts";
import type { Outcome } from "./wire/channel.ts";

/** Other settings for some variables. It may have any of the optimiser's own, such as `weightDecay`. */
export interface Group {
  /** Patterns for names, in which `*` is any text. A variable is in the first group that matches. */
  readonly match: string | readonly string[];
  readonly lr?: number | Schedule;
  readonly lrScale?: number;
  /** Another optimiser, such as `"adamw"`. */
  readonly rule?: string;
  readonly [setting: string]: unknown;
}

export interface OptimizerOptions {
  readonly groups?: readonly Group[];
  /** The greatest joint norm of a step's gradients. */
  readonly clipNorm?: number;
  /** How many calls of `step` make one step, on the mean of their gradients. */
  readonly accumulate?: number;
  /** Keep an average of the weights, of which each step keeps this much. */
  readonly average?: number | "uniform";
}

/** @internal `names` are the rule's own settings. */
export const settingsOf = <T extends OptimizerOptions>(
  action: string,
  given: T | undefined,
  names: readonly (keyof T & string)[],
): T => optionsOf(action, given, [...names, "groups", "clipNorm", "accumulate", "average"]);

/** JavaScript would quietly accept a setting that nothing reads. */
const sealed: ProxyHandler<Optimizer> = {
  set(optimizer, name, value) {
    if (name !== "lr")
      throw invalid(`setting ${String(name)} would have no effect; only lr can be set later`);
    if (optimizer.isScheduled || value instanceof Schedule)
      throw invalid("a schedule is given when the optimiser is made, and then sets lr");
    return !!optimizer.lr.assign(value);
  },
};

/** Gives a check that the modules in `params` still have those of their variables that are in it. */
function checkOfModules(params: object, trained: ReadonlySet<unknown>): () => void {
  const modules = modulesIn(params);
  const places = modules.map((module) => new Tree(module).places);
  return () => {
    for (const [at, module] of modules.entries()) {
      const now = new Map(new Tree(module).places.map((x) => [x.name, x.variable]));
      const gone = places[at].find(
        (x) => trained.has(x.variable) && now.get(x.name) !== x.variable,
      );
      if (gone)
        throw premature(
          `step: the model's ${gone.name} has been replaced; make the optimiser after that`,
        );
    }
  };
}

/** The state is made at once and held in variables, so `step` can be traced. */
export abstract class Optimizer {
  /** The learning rate. Assigning it also reaches functions that are already traced. */
  readonly lr: Variable;
  private readonly remote: Handle;
  private readonly nesting: unknown;
  private readonly outcome: Outcome = {};
  /** @internal */
  readonly isScheduled: boolean;
  private readonly named: [name: string, variable: Variable, id: number][];
  private readonly checkModules: () => void;
  /** Those that were not frozen at first, and so stop if they are later. */
  private readonly freezable: ReadonlySet<Variable>;
  /** Those that the rule alone would give, until the server has said. */
  private stateNames?: string[];

  protected constructor(
    rule: string,
    params: object,
    lr: number | Schedule,
    slots: string[],
    { groups, ...more }: OptimizerOptions,
  ) {
    const leaves = leavesOf(params);
    if (leaves.length === 0 || !leaves.every((leaf) => leaf instanceof Variable))
      throw invalid("an optimiser needs a nest of Variables, or a module that is not all frozen");
    if (groups && !Array.isArray(groups))
      throw invalid('groups is an array, as in [{ match: "*.bias", weightDecay: 0 }]');
    this.isScheduled = lr instanceof Schedule;
    if (typeof lr !== "number" && !this.isScheduled)
      throw invalid("an optimiser's second argument is its learning rate");
    const [{ session }] = leaves;
    if (session.traces.length > 0)
      throw premature("an optimiser cannot be made while tracing; make it outside the function");
    const names = pathsOf(params).map((path) => path.join("/") || "0");
    this.named = leaves.map((leaf, at) => [names[at], leaf, leaf.idIn(session, rule)]);
    this.checkModules = checkOfModules(params, new Set(leaves));
    this.freezable = new Set(leaves.filter((leaf) => !frozen.has(leaf)));
    const withRate = ({ lr, ...own }: Partial<Group>) => ({
      ...wireAttrs(rule, session, own),
      ...(lr !== undefined && { lr: onWire(lr) }),
    });
    const settings = { ...withRate({ ...more, lr }), groups: groups?.map(withRate) ?? [] };
    const perParameter = ["skipped", ...slots].flatMap((slot) =>
      names.map((name) => `${slot}/${name}`),
    );
    if (!(groups || more.accumulate || "average" in more))
      this.stateNames = ["lr", "step", ...perParameter];
    const first = session.channel.reserveIds(2);
    this.nesting = mapLeaves(params, () => null);
    this.remote = new Handle(session, first);
    this.lr = Variable.wrap(session, first + 1, { dtype: "float64", shape: [] });
    session.channel.post({
      command: ["optimizer", first, rule, this.named.map(([name, , id]) => [name, id]), settings],
      site: callSite(),
      inputs: leaves.map((leaf) => leaf.state),
      outputs: [this.outcome, this.lr.state],
      onValue: (state: { name: string }[]) => {
        this.stateNames = state.map(({ name }) => name);
      },
    });
    // biome-ignore lint/correctness/noConstructorReturn: only a proxy sees unknown names being set.
    return new Proxy(this, sealed);
  }

  /** Updates the parameters from gradients nested as they are. Null leaves one unchanged. */
  step(grads: object): void {
    const { named, remote } = this;
    if (named.some(([, variable, id]) => variable.idIn(remote.session, "step") !== id))
      throw premature("step: attach has replaced this optimiser's variables; make it afterwards");
    guard(this.checkModules);
    const gradients = leavesLike(this.nesting, grads, "step: grads", true) as (TensorLike | null)[];
    if (isContainer(grads) && named.some(([, variable], at) => variable === gradients[at]))
      throw invalid("step: needs the model's gradient, got the model");
    for (const [at, [, variable]] of named.entries())
      if (frozen.has(variable) && this.freezable.has(variable)) gradients[at] = null;
    this.assign("step", gradients, (ids) => ids);
  }

  /** Runs `body`, which cannot be async, while the parameters hold their averages. */
  averaged<T>(body: () => T): T {
    const params = this.named.map(([, variable]) => variable);
    return scope(() => {
      const [steps, ...averages] = this.read(["step", ...this.named.map(([x]) => `average/${x}`)]);
      const [hasStepped, trained] = [run("greater", [steps, 0]), params.map((x) => x.readValue())];
      try {
        for (const [at, param] of params.entries()) {
          // That of a half float is in float32.
          const average = asarray(averages[at], { dtype: param.state.spec?.dtype });
          param.assign(run("where", [hasStepped, average, trained[at]]));
        }
        return requireSync(body(), "averaged");
      } finally {
        for (const [at, param] of params.entries()) param.assign(trained[at]);
      }
    });
  }

  /** A snapshot of the state, without the parameters. Its names hold their paths. */
  stateDict(): Record<string, Tensor> {
    const names = this.stateNames;
    this.remote.session.channel.raise(this.outcome.error);
    if (!names) throw premature("stateDict: the state is pending; `await session.sync()` first");
    return Object.fromEntries(this.read(names).map((tensor, at) => [names[at], tensor]));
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

  private read(names: readonly string[]): Tensor[] {
    const { session } = this.remote;
    const first = session.channel.reserveIds(names.length);
    const outputs = names.map((): TensorState => ({}));
    const command = ["read_state", first, this.remote.idIn(session, "stateDict"), names];
    session.channel.post({ command, site: callSite(), inputs: [this.outcome], outputs });
    return scope(() =>
      outputs.map((state, at) => run("identity", [owned(new Tensor(session, first + at, state))])),
    );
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
