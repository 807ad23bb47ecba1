/**
 * The programs for graphs of one form. The first has numbers for sizes. Once a size has been seen to
 * change, the next program leaves it open, and serves all the sizes that meet its guards.
 */

import { SizeReader } from "../graph/form.ts";
import type { Graph } from "../ir/graph.ts";
import type { PrimitiveGraph } from "../ir/primitives.ts";
import { substituted } from "../ir/sizes/arithmetic.ts";
import { Binding, type Dim, type Guard, isNumber, Symbols } from "../ir/sizes/expression.ts";
import { Narrowing } from "../ir/sizes/guards.ts";
import { Binder } from "./bind.ts";
import type { Claims } from "./claims.ts";
import { lower } from "./lower.ts";
import { type Aliasing, makeTemplate, type Plan } from "./plan.ts";

/** Runs the graph passes. `dims` has the form's sizes, if some are open. */
export type Optimize = (dims?: readonly Dim[]) => Promise<Graph>;

/** Of sizes that no program served, and of programs. */
const [mostExamples, mostPrograms] = [8, 16];
/** After so many tries in a row that left nothing open, it is tried only now and then. */
const [mostFailures, retryEvery] = [3, 32];

/** A graph in primitives, with its plans, each of which is made when it is first needed. */
export class Program {
  /** How many graphs it has served. */
  uses = 0;
  private readonly binders = new Map<boolean, Binder>();
  /** For each symbol, a size of the form that is that symbol alone. */
  private readonly sources: readonly number[];
  private readonly guards: readonly Guard[];
  readonly isOpen: boolean;
  /** About how many kilobytes it takes, with its plans. */
  readonly weight: number;

  constructor(
    readonly primitives: PrimitiveGraph<Dim>,
    private readonly aliasing: Aliasing,
    private readonly dims: readonly Dim[],
    symbols = new Symbols([]),
  ) {
    this.sources = symbols.atoms.map((atom, at) =>
      "symbol" in atom ? dims.indexOf(symbols.symbol(at)) : -1,
    );
    this.guards = [...symbols.guards.values()];
    this.isOpen = !dims.every(isNumber);
    this.weight = primitives.nodes.reduce(
      (sum, { primitive }) =>
        sum + 1 + (primitive.kind === "constant" ? primitive.bytes.length >> 9 : 0),
      1,
    );
  }

  /** Null unless it serves these sizes. */
  bindingFor(sizes: readonly number[]): Binding | null {
    const binding = new Binding(this.sources.map((at) => sizes[at]));
    const serves =
      this.sources.every((at) => at < 0 || sizes[at] >= 2) &&
      this.dims.every((size, at) => binding.of(size) === sizes[at]) &&
      this.guards.every((guard) => binding.meets(guard));
    return serves ? binding : null;
  }

  plan(fuse: boolean, binding: Binding): Plan {
    const binder =
      this.binders.get(fuse) ??
      new Binder(makeTemplate(this.primitives, { fuse, ...this.aliasing }), this.isOpen);
    // A program for one size is bound once, and its plan is kept where it runs.
    if (this.isOpen) this.binders.set(fuse, binder);
    return binder.bind(binding);
  }
}

/** Sizes that have always been equal get one symbol. Lowering may tie or fix more of them. */
function guessDims(
  sizes: readonly number[],
  examples: readonly (readonly number[])[],
): [Dim[], Symbols] {
  const [indices, hints] = [new Map<string, number>(), [] as number[]];
  const symbolOf = sizes.map((size, at) => {
    if (size < 2 || examples.every((example) => example[at] === size)) return -1;
    const history = `${size} ${examples.map((example) => example[at])}`;
    if (!indices.has(history)) indices.set(history, hints.push(size) - 1);
    return indices.get(history) as number;
  });
  const symbols = new Symbols(hints);
  return [symbolOf.map((index, at) => (index < 0 ? sizes[at] : symbols.symbol(index))), symbols];
}

export class Family {
  private programs: Program[] = [];
  private examples: (readonly number[])[] = [];
  private failures = 0;

  constructor(private readonly claims: Claims) {}

  get weight(): number {
    return this.programs.reduce((sum, { weight }) => sum + weight, 1);
  }

  find(sizes: readonly number[]): [Program, Binding] | undefined {
    for (const program of this.programs) {
      const binding = program.bindingFor(sizes);
      if (binding) return [program, binding];
    }
    return undefined;
  }

  async add(
    sizes: readonly number[],
    aliasing: Aliasing,
    optimize: Optimize,
    mayOpen: boolean,
  ): Promise<[Program, Binding]> {
    const tries = mayOpen && (this.failures < mostFailures || this.failures % retryEvery === 0);
    const open = tries ? await this.openProgram(sizes, aliasing, optimize) : undefined;
    const program =
      open ?? new Program(lower(await optimize(), { claims: this.claims }), aliasing, sizes);
    this.failures = open ? 0 : this.failures + Math.min(1, this.examples.length);
    this.examples = [...this.examples.slice(1 - mostExamples), sizes];
    this.programs = [...this.programs.slice(1 - mostPrograms), program];
    return [program, program.bindingFor(sizes) as Binding];
  }

  private async openProgram(
    sizes: readonly number[],
    aliasing: Aliasing,
    optimize: Optimize,
  ): Promise<Program | undefined> {
    let [dims, symbols] = guessDims(sizes, this.examples);
    while (!dims.every(isNumber)) {
      const graph = await optimize(dims);
      const reader = new SizeReader(dims);
      const shapes = graph.parameters.map(({ shape }) => reader.take(shape?.length ?? 0));
      symbols.guards.clear();
      try {
        return new Program(lower(graph, { shapes, claims: this.claims }), aliasing, dims, symbols);
      } catch (thrown) {
        if (!(thrown instanceof Narrowing)) throw thrown;
        const values = symbols.atoms.map((_, at) => thrown.values.get(at) ?? symbols.symbol(at));
        dims = dims.map((size) => substituted(size, values));
      }
    }
    return undefined;
  }
}
