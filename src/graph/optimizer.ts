/** Runs the passes on a graph before it is lowered: the built-in ones, then those of plugins. */

import { StatusError } from "../core/status.ts";
import type { Graph } from "../ir/graph.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { EditableGraph } from "./editable-graph.ts";
import { simplifyAlgebra } from "./passes/algebra.ts";
import { shareSubexpressions } from "./passes/common-subexpressions.ts";
import { foldConstants } from "./passes/constant-folding.ts";
import { foldTransposes } from "./passes/transposes.ts";
import type { Evaluator } from "./properties.ts";

type Pass = (graph: EditableGraph, evaluate: Evaluator) => void | Promise<void>;

/** In the order in which they run. None changes a bit of any result. */
const builtIn = {
  "constant-folding": foldConstants,
  algebra: simplifyAlgebra,
  transposes: foldTransposes,
  "common-subexpressions": shareSubexpressions,
  pruning: (graph) => graph.prune(),
} as const satisfies Record<string, Pass>;

export type PassName = keyof typeof builtIn;

export const passNames = Object.keys(builtIn) as PassName[];

export interface OutsidePass {
  readonly name: string;
  readonly deviceType: string;
  /** Built-in passes that must not run before it. */
  readonly disables: readonly PassName[];
  readonly run: Pass;
}

export class Optimizer {
  constructor(
    readonly disabled: readonly PassName[] = [],
    private readonly outside: readonly OutsidePass[] = [],
  ) {}

  hasOutsidePass(deviceType: string): boolean {
    return this.outside.some((pass) => pass.deviceType === deviceType);
  }

  async optimize(
    given: Graph,
    deviceType: string,
    evaluate: Evaluator,
    dims?: readonly Dim[],
  ): Promise<Graph> {
    const outside = this.outside.filter((pass) => pass.deviceType === deviceType);
    const off = [...this.disabled, ...outside.flatMap(({ disables }) => disables)];
    const graph = new EditableGraph(given, dims);
    for (const name of passNames) {
      if (!off.includes(name)) await builtIn[name](graph, evaluate);
    }
    for (const { name, run } of outside) {
      try {
        await run(graph, evaluate);
      } catch (cause) {
        const problem = cause instanceof Error ? cause.message : String(cause);
        throw new StatusError(
          "FAILED_PRECONDITION",
          `the graph pass of ${name} failed: ${problem}`,
        );
      }
    }
    return graph.toGraph();
  }
}
