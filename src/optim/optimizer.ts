/** An optimiser's state, which is all variables, so that a step can be traced. */

import { Counted, releaseAll } from "../core/counted.ts";
import { type DType, floats, requireDType } from "../core/dtype.ts";
import type { Shape } from "../core/shape.ts";
import { attributed, invalid, quote } from "../core/status.ts";
import type { Attrs } from "../ir/graph.ts";
import { type Context, runIn, Tensor, temporary, type Variable } from "../ops/context.ts";
import { onDevice, withDevice } from "../ops/placement.ts";
import { full } from "../ops/table/arrays/creation.ts";
import { conform, identityN } from "../ops/table/arrays/structure.ts";
import { add, subtract } from "../ops/table/elementwise/arithmetic.ts";
import type { EagerContext } from "../runtime/eager-context.ts";
import { type Rule, slotDType } from "./rules.ts";

/** A tied parameter has several names, and one state. */
interface Parameter {
  readonly variable: Variable;
  /** How many steps gave it no gradient. */
  readonly skipped: Variable;
  readonly slots: readonly Variable[];
}

type Assignment = readonly [variable: Variable, value: Tensor];

export class Optimizer extends Counted {
  readonly lr: Variable;
  /** By the names of `state_dict`. */
  readonly state = new Map<string, Variable>();
  private readonly steps: Variable;
  private readonly listed: readonly Parameter[];
  private readonly names: readonly string[];
  private readonly held: Variable[] = [];
  private readonly isSpread: boolean;

  constructor(
    eager: EagerContext,
    private readonly rule: Rule,
    private readonly settings: Attrs,
    named: readonly (readonly [name: string, variable: Variable])[],
    lr: number,
  ) {
    super();
    rule.check(settings);
    if (!(lr >= 0 && lr < Infinity)) throw invalid(`lr must be finite and at least 0, got ${lr}`);
    if (named.length === 0) throw invalid("needs at least one variable");
    this.names = named.map(([name]) => name);
    const seen = new Set<string>();
    for (const [name, { dtype }] of named) {
      requireDType(`the variable ${quote(name)}`, dtype, floats);
      if (seen.has(name)) throw invalid(`two variables are named ${quote(name)}`);
      seen.add(name);
    }
    const filled = (device: string, dtype: DType, shape: Shape, value: number | bigint) => {
      const scope = onDevice(eager, device);
      const [initial] = runIn(scope, undefined, () => [full(value, { shape, dtype })]);
      this.held.push(eager.variable(initial));
      initial.release();
      return this.held[this.held.length - 1];
    };
    const [[, { device: home }]] = named;
    const slots = rule.slots(settings);
    const parameters = new Map<Variable, Parameter>();
    try {
      this.lr = filled(home, "float64", [], lr);
      this.steps = filled(home, "int64", [], 0n);
      for (const variable of new Set(named.map(([, each]) => each))) {
        this.held.push(variable.retain());
        parameters.set(variable, {
          variable,
          skipped: filled(variable.device, "int64", [], 0n),
          slots: slots.map(() => filled(variable.device, slotDType(variable), variable.shape, 0)),
        });
      }
    } catch (error) {
      releaseAll(this.held);
      throw error;
    }
    this.listed = named.map(([, variable]) => parameters.get(variable) as Parameter);
    this.isSpread = named.some(([, { device }]) => device !== home);
    this.state.set("lr", this.lr).set("step", this.steps);
    for (const [kind, slot] of ["skipped", ...slots].entries()) {
      for (const [at, { skipped, slots: own }] of this.listed.entries())
        this.state.set(`${slot}/${this.names[at]}`, [skipped, ...own][kind]);
    }
  }

  /** Takes a gradient, or null, for each name. All are checked before anything is assigned. */
  step(context: Context, gradients: readonly (Tensor | Variable | null)[], origin?: string): void {
    if (gradients.length !== this.listed.length)
      throw invalid(`step: needs ${this.listed.length} gradients, got ${gradients.length}`);
    runIn(context, origin, () => {
      const read = (x: Tensor | Variable) => valueIn(context, x);
      const parts = new Map(this.listed.map((parameter) => [parameter, [] as Tensor[]]));
      for (const [at, gradient] of gradients.entries())
        if (gradient) parts.get(this.listed[at])?.push(read(gradient));
      const [step, lr] = [add(read(this.steps), 1n), read(this.lr)];
      const assignments: Assignment[] = [[this.steps, step]];
      for (const [{ variable, skipped, slots }, own] of parts) {
        const targets = own.length > 0 ? [variable, ...slots] : [skipped];
        const values = this.beside(context, variable, origin, () => {
          if (own.length === 0) return [add(read(skipped), 1n)];
          const update = {
            parameter: read(variable),
            gradient: variable.gradientsAreWhole ? own[0] : own.reduce((a, b) => add(a, b)),
            slots: slots.map(read),
            lr,
            count: () => subtract(step, read(skipped)),
          };
          return this.rule.update(update, this.settings);
        });
        for (const [at, target] of targets.entries()) assignments.push([target, values[at]]);
      }
      this.assignTogether(context, assignments, step);
      return [];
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
        const { dtype, shape } = variable;
        const found = state.get(name);
        const value = attributed(quote(name), () =>
          found ? conform(valueIn(context, found), { dtype, shape }) : full(0n, { dtype, shape }),
        );
        return [variable, value];
      });
      for (const [variable, value] of assignments) context.assign(variable, value);
      return [];
    });
  }

  protected override dispose(): void {
    releaseAll(this.held);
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

const mostListed = 8;

function listOf(names: readonly string[]): string {
  const shown = names.slice(0, mostListed).map((name) => quote(name));
  return (
    shown.join(", ") + (names.length > mostListed ? ` and ${names.length - mostListed} more` : "")
  );
}
