/** An optimiser's state, which is all variables, so that a step can be traced. */

import { Counted, releaseAll } from "../core/counted.ts";
import { type DType, realOf } from "../core/dtype.ts";
import type { Shape } from "../core/shape.ts";
import { attributed, invalid, quote } from "../core/status.ts";
import { type Context, runIn, Tensor, temporary, type Variable } from "../ops/context.ts";
import { onDevice, withDevice } from "../ops/placement.ts";
import { full } from "../ops/table/arrays/creation.ts";
import { castTo, conform, identityN } from "../ops/table/arrays/structure.ts";
import { add, divide, multiply, reciprocal } from "../ops/table/elementwise/arithmetic.ts";
import { equal, greaterEqual, where } from "../ops/table/elementwise/logic.ts";
import { ensureReplicated } from "../ops/table/guards.ts";
import { clipToNorm } from "../ops/table/nn/optimizers.ts";
import type { EagerContext } from "../runtime/eager-context.ts";
import { type Assignment, Parameter, type Read, type Step } from "./parameter.ts";
import { type Group, groupOf, listOf, requireMatches, type Settings } from "./settings.ts";
import { Shards } from "./shards.ts";

export class Optimizer extends Counted {
  /** The rate of the next step. */
  readonly lr: Variable;
  /** By the names of `state_dict`. */
  readonly state = new Map<string, Variable>();
  private readonly steps: Variable;
  /** How many calls the step under way has had, if it takes several. */
  private readonly calls?: Variable;
  private readonly listed: readonly Parameter[];
  private readonly names: readonly string[];
  private readonly held: Variable[] = [];
  private readonly isSpread: boolean;
  private readonly sharding?: { readonly shards: Shards; readonly rank: Variable };
  /** For each variable of the state that holds a shard, the shapes of the whole and of its parameter. */
  private readonly wholes = new Map<Variable, { readonly shape: Shape; readonly of: Shape }>();
  /** What rates are worked out in. Some GPUs can only store a float64. */
  private readonly float: DType;

  constructor(
    eager: EagerContext,
    private readonly settings: Settings,
    named: readonly (readonly [name: string, variable: Variable])[],
  ) {
    super();
    if (named.length === 0) throw invalid("needs at least one variable");
    this.names = named.map(([name]) => name);
    const seen = new Set<string>();
    const namesOf = new Map(named.map(([, variable]) => [variable, [] as string[]]));
    for (const [name, variable] of named) {
      if (seen.has(name)) throw invalid(`two variables are named ${quote(name)}`);
      seen.add(name);
      namesOf.get(variable)?.push(name);
    }
    requireMatches(settings, this.names);
    const isWide = named.some(([, { dtype }]) => realOf(dtype) === "float64");
    this.float = isWide ? "float64" : "float32";
    const made = (device: string, value: () => Tensor) => {
      const [initial] = runIn(onDevice(eager, device), undefined, () => [value()]);
      this.held.push(eager.variable(initial));
      initial.release();
      return this.held[this.held.length - 1];
    };
    const zerosOn = (device: string) => (dtype: DType, shape: Shape) =>
      made(device, () => full(0n, { shape, dtype }));
    const [[, { device: home }]] = named;
    const parameters = new Map<Variable, Parameter>();
    try {
      const { lr } = settings;
      this.lr = made(home, () =>
        typeof lr === "number"
          ? full(lr, { shape: [], dtype: "float64" })
          : castTo(lr(full(0, { shape: [], dtype: this.float })), "float64"),
      );
      this.steps = zerosOn(home)("int64", []);
      if (settings.accumulate > 1) this.calls = zerosOn(home)("int64", []);
      if (settings.shard) {
        if (named.some(([, { device }]) => device !== home))
          throw invalid("shard needs all the variables on one parallel device");
        const shards = new Shards(eager.devices.get(home));
        this.sharding = { shards, rank: made(home, () => shards.rank()) };
      }
      for (const [variable, names] of namesOf) {
        const make = () =>
          new Parameter(
            variable,
            groupOf(settings, names),
            settings,
            zerosOn(variable.device),
            this.sharding?.shards,
          );
        this.held.push(variable.retain());
        parameters.set(variable, attributed(`the variable ${quote(names[0])}`, make));
      }
    } catch (error) {
      releaseAll(this.held);
      throw error;
    }
    this.listed = named.map(([, variable]) => parameters.get(variable) as Parameter);
    this.isSpread = named.some(([, { device }]) => device !== home);
    for (const { variable, sharded } of parameters.values())
      for (const [each, shape] of sharded) this.wholes.set(each, { shape, of: variable.shape });
    this.state.set("lr", this.lr).set("step", this.steps);
    if (this.calls) this.state.set("calls", this.calls);
    for (const slot of new Set(this.listed.flatMap(({ state }) => [...state.keys()])))
      for (const [at, { state }] of this.listed.entries())
        if (state.has(slot))
          this.state.set(`${slot}/${this.names[at]}`, state.get(slot) as Variable);
  }

  /** Takes a gradient, or null, for each name. All are checked before anything is assigned. */
  step(context: Context, gradients: readonly (Tensor | Variable | null)[], origin?: string): void {
    if (gradients.length !== this.listed.length)
      throw invalid(`step: needs ${this.listed.length} gradients, got ${gradients.length}`);
    runIn(context, origin, () => {
      const read = (x: Tensor | Variable) => valueIn(context, x);
      const parts = new Map(this.listed.map((parameter) => [parameter, [] as Tensor[]]));
      for (const [at, gradient] of gradients.entries())
        if (gradient) parts.get(this.listed[at])?.push(this.checked(read(gradient), at));
      const [step, assignments] = this.advanced(read);
      const sums = [...parts].map(([parameter, own]) => {
        const { variable } = parameter;
        const [sum = null] = this.beside(context, variable, origin, () => {
          const shares = variable.gradientsAreWhole ? own.slice(0, 1) : own;
          const given = shares.length > 0 ? shares.reduce((a, b) => add(a, b)) : null;
          return [parameter.accumulated(given, read) ?? []].flat();
        });
        return sum;
      });
      const applied = this.applied(sums);
      for (const [at, [parameter, own]] of [...parts].entries())
        this.beside(context, parameter.variable, origin, () => {
          const next = parameter.stepped(step, own.length > 0, sums[at], applied[at]);
          assignments.push(...next);
          return next.map(([, value]) => value);
        });
      this.assignTogether(context, this.exchanged(assignments), step.number);
      return [];
    });
  }

  /** The shape that an entry of the state is read and loaded with, sharded or not. */
  shapeOf(entry: Variable): Shape {
    return this.wholes.get(entry)?.shape ?? entry.shape;
  }

  /** Gives new references to whole values, so a checkpoint does not depend on how it was sharded. */
  read(context: Context, entries: readonly Variable[]): Tensor[] {
    const { sharding, wholes } = this;
    if (!sharding) return entries.map((entry) => context.read(entry));
    return runIn(onDevice(context, sharding.rank.device), undefined, () => {
      const sharded = entries.filter((entry) => wholes.has(entry));
      const gathered = sharding.shards.gathered(
        sharded.map((entry) => valueIn(context, entry)),
        sharded.map((entry) => wholes.get(entry)?.of as Shape),
      );
      gathered.reverse();
      return entries.map((x) => (wholes.has(x) ? (gathered.pop() as Tensor) : valueIn(context, x)));
    });
  }

  /** Changes nothing unless every entry fits. */
  load(context: Context, given: ReadonlyMap<string, Tensor | Variable>, origin?: string): void {
    const state = this.migrated(given);
    const missing = [...this.state.keys()].filter((name) => !state.has(name));
    const unknown = [...state.keys()].filter((name) => !this.state.has(name));
    if (missing.length + unknown.length > 0) {
      const problems = [
        missing.length > 0 ? `lacks ${listOf(missing)}` : [],
        unknown.length > 0 ? `has the unknown ${listOf(unknown)}` : [],
      ];
      throw invalid(`the state ${problems.flat().join(", and ")}`);
    }
    runIn(context, origin, () => {
      const assignments = [...this.state].map(([name, variable]): Assignment => {
        const [{ dtype }, shape] = [variable, this.shapeOf(variable)];
        const found = state.get(name);
        const value = attributed(quote(name), () =>
          found ? conform(valueIn(context, found), { dtype, shape }) : full(0n, { dtype, shape }),
        );
        return [variable, this.asHeldBy(context, variable, value)];
      });
      for (const [variable, value] of assignments) context.assign(variable, value);
      return [];
    });
  }

  protected override dispose(): void {
    releaseAll(this.held);
  }

  /** Each shard would learn from one component's batch, and the replicas would still be equal. */
  private checked(gradient: Tensor, at: number): Tensor {
    if (!this.sharding) return gradient;
    const message = `shard needs all-reduced gradients, but that of ${quote(this.names[at])} differs between the components`;
    return ensureReplicated(gradient, { message });
  }

  private asHeldBy(context: Context, entry: Variable, whole: Tensor): Tensor {
    const [{ sharding }, shape] = [this, this.wholes.get(entry)?.of];
    if (!sharding || !shape) return whole;
    if (whole.device !== entry.device) return sharding.shards.dealt(whole, shape);
    return sharding.shards.own(whole, shape, valueIn(context, sharding.rank));
  }

  /** Puts the parameters' whole new values in the place of their shards. */
  private exchanged(assignments: readonly Assignment[]): readonly Assignment[] {
    if (!this.sharding) return assignments;
    const parameters = new Set(this.listed.map(({ variable }) => variable));
    const updates = assignments.filter(([target]) => parameters.has(target));
    const values = this.sharding.shards.gathered(
      updates.map(([, shard]) => shard),
      updates.map(([{ shape }]) => shape),
    );
    return [
      ...assignments.filter(([target]) => !parameters.has(target)),
      ...updates.map(([target], at): Assignment => [target, values[at]]),
    ];
  }

  /** What a call's parameters share, and the new values of the optimiser's own variables. */
  private advanced(read: Read): [Step, Assignment[]] {
    const { lr, accumulate, average } = this.settings;
    const inFloat = (x: Tensor) => castTo(x, this.float);
    const taken = read(this.steps);
    const number = add(taken, 1n);
    const calls = this.calls && add(read(this.calls), 1n);
    const isDue = calls ? greaterEqual(calls, BigInt(accumulate)) : null;
    const steps = isDue ? where(isDue, number, taken) : number;
    const assignments: Assignment[] = [[this.steps, steps]];
    if (this.calls && calls && isDue) assignments.push([this.calls, where(isDue, 0n, calls)]);
    if (typeof lr !== "number") assignments.push([this.lr, castTo(lr(inFloat(steps)), "float64")]);
    const base = typeof lr === "number" ? read(this.lr) : lr(inFloat(taken));
    const rates = new Map<Group, Tensor>();
    for (const group of [...this.settings.groups, this.settings.others]) {
      const rate = group.lr?.(inFloat(taken)) ?? base;
      rates.set(group, group.lrScale === 1 ? rate : multiply(inFloat(rate), group.lrScale));
    }
    const rateOf = (group: Group) => rates.get(group) as Tensor;
    const share = average === null ? null : shareOfAverage(inFloat(number), average);
    const { sharding } = this;
    const ownShard: Step["ownShard"] =
      sharding && ((x, shape) => sharding.shards.own(x, shape, read(sharding.rank)));
    return [{ read, number, isDue, share, rateOf, ownShard }, assignments];
  }

  /** The gradients that the rules get: the means of their sums, clipped together. */
  private applied(sums: readonly (Tensor | null)[]): (Tensor | null)[] {
    const { accumulate, clipNorm } = this.settings;
    const means = sums.map((sum) => (sum && accumulate > 1 ? divide(sum, accumulate) : sum));
    if (clipNorm === null) return means;
    const present = means.filter((mean) => mean !== null);
    const clipped = clipToNorm(clipNorm, present).reverse();
    return means.map((mean) => mean && (clipped.pop() as Tensor));
  }

  /** State in its first format numbers the parameters, and counts no skipped steps. */
  private migrated<T>(given: ReadonlyMap<string, T>): ReadonlyMap<string, T | null> {
    if ([...given.keys()].some((name) => name.startsWith("skipped/"))) return given;
    const byName = (name: string) =>
      name.replace(/(?<=^[^/]+\/)\d+$/, (at) => this.names[Number(at)] ?? at);
    return new Map<string, T | null>([
      ...this.names.map((name) => [`skipped/${name}`, null] as const),
      ...[...given].map(([name, value]) => [byName(name), value] as const),
    ]);
  }

  private beside(
    context: Context,
    { device }: Variable,
    origin: string | undefined,
    body: () => Tensor[],
  ): Tensor[] {
    return this.isSpread ? temporary(runIn(onDevice(context, device), origin, body)) : body();
  }

  /**
   * The outputs of one op fail together, so a spoiled gradient stops the whole step. Only a scalar
   * leaves each device, as a witness that the values there are sound.
   */
  private assignTogether(context: Context, assignments: readonly Assignment[], scalar: Tensor) {
    const groups = [...new Set(assignments.map(([{ device }]) => device))].map((device) =>
      assignments.filter(([variable]) => variable.device === device),
    );
    const valuesOf = (group: readonly Assignment[]) => group.map(([, value]) => value);
    const witnesses = (this.isSpread ? groups : []).map((group) =>
      withDevice(group[0][0].device, () => identityN([scalar, ...valuesOf(group)])[0]),
    );
    for (const group of groups) {
      const joined = () => identityN([...valuesOf(group), ...witnesses]);
      const values = this.beside(context, group[0][0], undefined, joined);
      for (const [at, [variable]] of group.entries()) context.assign(variable, values[at]);
    }
  }
}

const valueIn = (context: Context, x: Tensor | Variable): Tensor =>
  x instanceof Tensor ? x : temporary([context.read(x)])[0];

/** The first step's weights are the whole average, so those from before training take no part. */
function shareOfAverage(step: Tensor, kept: number | "uniform"): Tensor {
  return kept === "uniform" ? reciprocal(step) : where(equal(step, 1), step, 1 - kept);
}
