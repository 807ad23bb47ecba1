/** Finds a module's variables by walking its properties, and copies it with other leaves. */

import { isBranch, isContainer } from "../nest.ts";
import type { Tensor } from "../tensor.ts";
import { Variable } from "../variable.ts";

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
      for (const [key, value] of Object.entries(copy)) copy[key] = made.get(value) ?? value;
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
    }
  }
}

export const byName = (places: readonly Place[]): Record<string, Tensor> =>
  Object.fromEntries(places.map(({ name, holder, key }) => [name, holder[key] as Tensor]));
