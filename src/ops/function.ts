/** Traced functions: a pure graph, with the tensors that it captured and the variables it uses. */

import { Counted, releaseAll } from "../core/counted.ts";
import { promoteScalar } from "../core/scalar.ts";
import type { TensorSpec } from "../core/spec.ts";
import { invalid } from "../core/status.ts";
import { type Edge, Graph } from "../ir/graph.ts";
import type { Context, Tensor, Variable } from "./context.ts";
import type { OperandSpec } from "./signature.ts";

/**
 * What functions use beside their arguments. An op that runs them takes the variables' values and
 * the captures as extra inputs, and gives the assigned variables' new values as extra outputs.
 */
export class Environment {
  constructor(
    /** The assigned ones come first, so that a loop can carry them with its arguments. */
    readonly variables: readonly Variable[],
    readonly assigned: number,
    readonly captures: readonly Tensor[],
  ) {}

  static shared(environments: readonly Environment[]): Environment {
    if (environments.length === 1) return environments[0];
    const assigned = new Set(
      environments.flatMap((each) => each.variables.slice(0, each.assigned)),
    );
    const variables = new Set([...assigned, ...environments.flatMap((each) => each.variables)]);
    const captures = new Set(environments.flatMap((each) => each.captures));
    return new Environment([...variables], assigned.size, [...captures]);
  }

  get members(): (Variable | Tensor)[] {
    return [...this.variables, ...this.captures];
  }

  /** Runs an op with the extra inputs, assigns its extra outputs, and gives the rest. */
  around(context: Context, execute: (extras: Tensor[]) => Tensor[]): Tensor[] {
    const values = this.read(context);
    try {
      return this.assign(context, execute([...values, ...this.captures]));
    } finally {
      releaseAll(values);
    }
  }

  /** As `around`, for an op that waits for values. */
  async aroundWaiting(
    context: Context,
    execute: (extras: Tensor[]) => Promise<Tensor[]>,
  ): Promise<Tensor[]> {
    const values = this.read(context);
    try {
      return this.assign(context, await execute([...values, ...this.captures]));
    } finally {
      releaseAll(values);
    }
  }

  private read(context: Context): Tensor[] {
    return this.variables.map((variable) => context.read(variable));
  }

  private assign(context: Context, outputs: Tensor[]): Tensor[] {
    const updates = outputs.splice(outputs.length - this.assigned);
    try {
      for (const [index, update] of updates.entries())
        context.assign(this.variables[index], update);
      return outputs;
    } finally {
      releaseAll(updates);
    }
  }
}

export class TracedFunction extends Counted {
  readonly arity: number;

  /** The graph takes the arguments, then the environment. Takes over a reference to its members. */
  constructor(
    readonly graph: Graph,
    readonly environment: Environment,
  ) {
    super();
    this.arity = graph.parameters.length - environment.members.length;
  }

  /** The specs of a call's arguments, in which a scalar takes the dtype of its parameter. */
  argumentSpecs(args: readonly OperandSpec[]): TensorSpec[] {
    if (args.length !== this.arity) {
      throw invalid(`call: the function needs ${this.arity} arguments, got ${args.length}`);
    }
    return args.map((arg, index) => {
      if (typeof arg !== "string") return arg;
      return {
        dtype: promoteScalar(this.graph.parameters[index].dtype, arg, "float64"),
        shape: [],
      };
    });
  }

  /** The same function in a larger environment, which it passes through untouched. */
  graphIn(wider: Environment): Graph {
    const { graph, arity, environment } = this;
    if (wider === environment) return graph;
    const [own, all] = [environment.members, wider.members];
    const position = new Map(all.map((member, index) => [member, arity + index]));
    const moved = (edge: Edge): Edge => {
      if (edge >= graph.parameters.length) return edge + all.length - own.length;
      return edge < arity ? edge : (position.get(own[edge - arity]) as Edge);
    };
    const results = graph.outputs.map(moved);
    const ownUpdates = results.splice(results.length - environment.assigned);
    const updates = all
      .slice(0, wider.assigned)
      .map((variable, index) => ownUpdates[own.indexOf(variable)] ?? arity + index);
    return new Graph(
      [...graph.parameters.slice(0, arity), ...all.map(({ dtype, shape }) => ({ dtype, shape }))],
      graph.nodes.map((node) => ({ ...node, inputs: node.inputs.map(moved) })),
      [...results, ...updates],
    );
  }

  protected override dispose(): void {
    releaseAll(this.environment.members);
  }
}
