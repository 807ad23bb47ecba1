/** Finds a module's variables by walking its properties, and copies it with other leaves. */

import { invalid } from "../errors.ts";
import { branchesOf, isBranch, isContainer, leavesOf, mapLeaves } from "../nest.ts";
import * as mainOps from "../ops/main.ts";
import * as nnOps from "../ops/nn.ts";
import { withStandIn } from "../stand-ins.ts";
import type { Tensor } from "../tensor.ts";
import { Variable } from "../variable.ts";
import type { Uses } from "./uses.ts";

/** A module, or an array or plain object in one. */
type Holder = Record<string, unknown>;

export interface Place {
  readonly name: string;
  readonly holder: Holder;
  readonly key: string;
  /** In a copy, the variable that the value stands for. */
  readonly variable: Variable;
  readonly isLeaf: boolean;
}

export const frozen = new WeakSet<Variable>();
export const buffers = new WeakSet<Variable>();

/** For each holder in a copy: its original, and the variables that its leaves stand for. */
export const copies = new WeakMap<object, { of: object; leaves: Map<string, Variable> }>();

/** For what `parameters` has given, the module. */
export const modulesOf = new WeakMap<object, object>();

const isTrained = (x: unknown): x is Variable =>
  x instanceof Variable && !frozen.has(x) && !buffers.has(x);

export const holdsVariables = (value: unknown, seen = new Set<unknown>()): boolean =>
  isContainer(value) ||
  value instanceof Variable ||
  (isBranch(value) &&
    !seen.has(value) &&
    Object.values(value).some((x) => holdsVariables(x, seen.add(value))));

const lacking = () =>
  invalid(
    "a module's function uses a variable that the module lacks, so it would be neither trained nor saved; set its layer as a property too, or freeze it",
  );

/** The modules that a nest has, or has the parameters of. */
export const modulesIn = (nest: object): object[] =>
  branchesOf([nest])
    .flatMap((branch) => Object.values(branch) as object[])
    .map((part) => modulesOf.get(part) ?? part)
    .filter(isContainer);

/** Throws if a module among `sources` has used a trained variable that they lack. */
export function requireHeld(sources: object, originals: readonly unknown[], uses: Uses): void {
  const modules = modulesIn(sources);
  const original = (holder: object) => copies.get(holder)?.of ?? holder;
  const given = new Set(originals);
  for (const [module, used] of uses) {
    const others = [...used].filter((x) => isTrained(x) && !given.has(x));
    const trees = others.length > 0 ? modules.map((x) => new Tree(original(x))) : [];
    if (!trees.some(({ holders }) => holders.has(original(module) as Holder))) continue;
    const held = new Set<Tensor>(trees.flatMap(({ places }) => places.map((x) => x.variable)));
    if (others.some((x) => !held.has(x))) throw lacking();
  }
}

type Callable = (...args: unknown[]) => unknown;

/** Ops close over nothing, so they stay themselves, and a module may compare them. */
const ops = new Set<unknown>([mainOps, nnOps].flatMap(Object.values));
const originals = new WeakMap<Callable, Callable>();

/** `f`, for a copy that has `values` in place of the variables. */
function rebound(given: Callable, values: ReadonlyMap<unknown, unknown>): Callable {
  const f = originals.get(given) ?? given;
  const made = new Proxy(f, {
    apply(_, self, args) {
      const replaced = (x: unknown) => {
        if (values.has(x) || !isTrained(x) || leavesOf(args).includes(x)) return values.get(x) ?? x;
        throw lacking();
      };
      const result = withStandIn(replaced as (x: Tensor) => Tensor, () => f.apply(self, args));
      return holdsVariables(result) ? mapLeaves(result, replaced) : result;
    },
  });
  originals.set(made, f);
  return made;
}

export class Tree {
  readonly holders = new Set<Holder>();
  /** A tied variable has several. */
  readonly places: Place[] = [];

  constructor(private readonly root: object) {
    this.visit(root as Holder, "", []);
  }

  /** Each variable's first place. */
  get distinct(): Place[] {
    const seen = new Set<Variable>();
    return this.places.filter(({ variable }) => !seen.has(variable) && seen.add(variable));
  }

  /** A copy, which is read-only since a change to it would be lost. */
  withLeaves(values: ReadonlyMap<Variable, unknown>): unknown {
    const made = new Map<unknown, Holder>();
    for (const holder of this.holders) {
      const empty = Array.isArray(holder) ? [] : Object.create(Object.getPrototypeOf(holder));
      made.set(holder, Object.assign(empty, holder));
      copies.set(empty, { of: copies.get(holder)?.of ?? holder, leaves: new Map() });
    }
    for (const { holder, key, variable, isLeaf } of this.places) {
      if (!isLeaf) continue;
      const copy = made.get(holder) as Holder;
      copy[key] = values.get(variable);
      copies.get(copy)?.leaves.set(key, variable);
    }
    for (const copy of made.values()) {
      for (const [key, value] of Object.entries(copy)) {
        const isClosure = typeof value === "function" && !ops.has(value);
        copy[key] = isClosure ? rebound(value as Callable, values) : (made.get(value) ?? value);
      }
      Object.freeze(copy);
    }
    return made.get(this.root);
  }

  private visit(holder: Holder, prefix: string, above: readonly unknown[]): void {
    this.holders.add(holder);
    const [standIns, path] = [copies.get(holder)?.leaves, [...above, holder]];
    for (const [key, value] of Object.entries(holder)) {
      const [name, variable] = [prefix + key, standIns?.get(key) ?? value];
      if (variable instanceof Variable) {
        const isLeaf = standIns?.has(key) ?? !(frozen.has(variable) || buffers.has(variable));
        this.places.push({ name, holder, key, variable, isLeaf });
      } else if ((isBranch(value) || isContainer(value)) && !path.includes(value))
        this.visit(value as Holder, `${name}.`, path);
      else if (
        (value instanceof Map || value instanceof Set) &&
        holdsVariables([...value.values()])
      )
        throw invalid(`${name} would be neither trained nor saved; use an array or a plain object`);
    }
  }
}

export const byName = (places: readonly Place[]): Record<string, Tensor> =>
  Object.fromEntries(places.map(({ name, holder, key }) => [name, holder[key] as Tensor]));
