/** The base of layers and models. */

import { asarray } from "../arrays.ts";
import { run } from "../dispatch.ts";
import { invalid } from "../errors.ts";
import { type Mode, readMode, revisions } from "../modes.ts";
import { type Container, split } from "../nest.ts";
import { all, equal, isnan, logicalAnd, logicalOr } from "../ops/main.ts";
import { optionsOf } from "../options.ts";
import { resuming, scope } from "../scope.ts";
import type { Tensor, TensorLike } from "../tensor.ts";
import { Variable } from "../variable.ts";
import { listed, matched, misfit, requireFit } from "./fitting.ts";
import { buffers, byName, frozen, holdsVariables, modulesOf, Tree } from "./tree.ts";
import { noting } from "./uses.ts";

const mode = Symbol("mode");

/** A variable that is saved with its module, but never trained. */
export function buffer(initial: TensorLike): Variable {
  const variable = new Variable(initial);
  buffers.add(variable);
  return variable;
}

const watched: ProxyHandler<Module> = {
  set(module, name, value, receiver) {
    const old = Reflect.getOwnPropertyDescriptor(module, name)?.value;
    if (old instanceof Variable && value != null && !holdsVariables(value))
      throw invalid(`${String(name)} is a variable, so write ${String(name)}.assign(value)`);
    // A trace that closes over the module has its old variables.
    if (old !== value && holdsVariables(old)) revisions.count++;
    return Reflect.set(module, name, value, receiver);
  },
  defineProperty: (module, name, given) =>
    Reflect.defineProperty(module, name, name === "forward" ? notingIn(given) : given),
};

const notingIn = (given: PropertyDescriptor): PropertyDescriptor =>
  typeof given.value === "function" ? { ...given, value: noting(given.value) } : given;

const noted = new WeakSet<object>();

/** On the classes, and not in the proxy, so that it holds for copies too. */
function noteMethods(kind: object): void {
  if (kind === Module.prototype || noted.has(kind)) return;
  noted.add(kind);
  for (const [name, given] of Object.entries(Object.getOwnPropertyDescriptors(kind)))
    if (name !== "constructor") Reflect.defineProperty(kind, name, notingIn(given));
  noteMethods(Object.getPrototypeOf(kind));
}

/**
 * Set variables and other modules as properties, alone or in arrays and plain objects. A module is
 * a nest of the variables that are trained, so `grad` and optimisers take it.
 */
export abstract class Module {
  /** @internal */
  readonly [mode]: Mode = { training: true };

  constructor() {
    noteMethods(new.target.prototype);
    // biome-ignore lint/correctness/noConstructorReturn: only a proxy sees a weight being replaced.
    return new Proxy(this, watched);
  }

  get training(): boolean {
    return readMode(this[mode]);
  }

  /** Turns on dropout and the updates of running statistics, as they are at first. */
  train(training = true): this {
    for (const holder of new Tree(this).holders) {
      if (holder instanceof Module && holder.training !== training)
        holder[mode].training = training;
    }
    return this;
  }

  eval(): this {
    return this.train(false);
  }

  /** Stops training all variables, or those whose names match. In a pattern, `*` is any text. */
  freeze(...patterns: string[]): this {
    for (const variable of matching(this, "freeze", patterns)) {
      if (!frozen.has(variable)) revisions.count++;
      frozen.add(variable);
    }
    return this;
  }

  unfreeze(...patterns: string[]): this {
    for (const variable of matching(this, "unfreeze", patterns))
      if (frozen.delete(variable)) revisions.count++;
    return this;
  }

  /** The variables that are trained, by dotted paths. A tied one has its first name. */
  parameters(): Record<string, Variable> {
    const [parameters] = this[split]();
    modulesOf.set(parameters, this);
    return parameters as Record<string, Variable>;
  }

  /** A snapshot of all its variables. */
  stateDict(): Record<string, Tensor> {
    const named = Object.entries(byName(new Tree(this).distinct));
    return Object.fromEntries(named.map(([name, x]) => [name, run("identity", [x])]));
  }

  /**
   * Assigns by name. If anything does not fit, it changes nothing. With `strict: false`, names may
   * be missing or unexpected, and are returned.
   */
  loadStateDict(
    state: Readonly<Record<string, TensorLike>>,
    options?: { strict?: boolean },
  ): Promise<{ missing: string[]; unexpected: string[] }> {
    const { strict = true } = optionsOf("loadStateDict", options, ["strict"]);
    return resuming(scope(() => load(new Tree(this), state, strict)));
  }

  /** Frees its variables, which no scope does. */
  dispose(): void {
    for (const { variable } of new Tree(this).places) variable.dispose();
  }

  /** @internal */
  [split](): ReturnType<Container[typeof split]> {
    const tree = new Tree(this);
    const leaves = tree.distinct.filter(({ isLeaf }) => isLeaf);
    const [items, variables] = [byName(leaves), new Map(leaves.map((x) => [x.name, x.variable]))];
    if (variables.size < leaves.length) throw invalid("two of a module's variables have one name");
    const order = Object.keys(items).map((name) => variables.get(name) as Variable);
    return [items, (values) => tree.withLeaves(new Map(order.map((x, at) => [x, values[at]])))];
  }

  /** @internal Traces' layouts are compared as JSON. */
  toJSON(): unknown {
    return this.parameters();
  }
}

/** A misspelt pattern would quietly do nothing, so it throws. */
function matching(module: Module, action: string, patterns: readonly string[]): Variable[] {
  const { places } = new Tree(module);
  if (patterns.length === 0) return places.map(({ variable }) => variable);
  return patterns.flatMap((pattern) => {
    const whole = new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, ".*")}$`);
    const found = places.filter(({ name }) => whole.test(name));
    if (found.length > 0) return found.map(({ variable }) => variable);
    throw invalid(`${action}: "${pattern}" matches none of ${listed(places.map((x) => x.name))}`);
  });
}

const kindOf = (dtype: string): string => dtype.replace(/^u|^b(?=float)|\d+$/g, "");

const areEqual = (a: Tensor, b: Tensor): Tensor =>
  all(logicalOr(equal(a, b), logicalAnd(isnan(a), isnan(b))));

async function load(tree: Tree, state: Readonly<Record<string, TensorLike>>, strict: boolean) {
  // Copies, since a value may be another of these variables.
  const copied = Object.entries(state).map(([name, x]) => [name, run("identity", [asarray(x)])]);
  const [matches, unmatched] = matched(tree, Object.fromEntries(copied));
  const firsts = new Map(matches.map((match) => [match.variable, match] as const).reverse());
  // A value that has failed must not leave the module half loaded.
  await matches[0]?.variable.session.sync();
  const misshapen = matches.flatMap((match) => misfit(match, kindOf) ?? []);
  for (const { name, variable, value } of misshapen.length > 0 ? [] : matches) {
    const first = firsts.get(variable);
    if (first && first.value !== value && !(await areEqual(first.value, value).item()))
      misshapen.push(`${name} is tied to ${first.name} and has other values`);
  }
  if (strict || misshapen.length > 0) requireFit("loadStateDict", { ...unmatched, misshapen });
  for (const { variable, value } of firsts.values())
    variable.assign(asarray(value, { dtype: variable.dtype }));
  return unmatched;
}

interface Layer {
  forward(x: Tensor): Tensor;
}

/** Calls modules and functions in turn. They are named by their positions. */
export class Sequential extends Module {
  [position: number]: Layer | ((x: Tensor) => Tensor);

  constructor(...layers: Sequential[number][]) {
    super();
    if (layers.some(Array.isArray)) throw invalid("Sequential: spread the layers, as in ...layers");
    Object.assign(this, layers);
  }

  forward(input: TensorLike): Tensor {
    let x = asarray(input);
    for (let at = 0; at in this; at++) {
      const layer = this[at];
      x = typeof layer === "function" ? layer(x) : layer.forward(x);
    }
    return x;
  }
}
