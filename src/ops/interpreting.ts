/** What the runtime's interpreter offers to an op whose work depends on values. */

import type { Scalar } from "../core/scalar.ts";
import type { Attrs, Graph } from "../ir/graph.ts";
import type { Context, Tensor } from "./context.ts";

/** Arguments are borrowed and results are owned, as with a context. */
export interface Interpreting<Op> {
  readonly context: Context;
  readonly origin: string | undefined;
  /** Waits for a tensor's elements. It rejects if the work has been cancelled. */
  read(tensor: Tensor): Promise<Scalar[]>;
  run(op: Op, inputs: readonly Tensor[], attrs: Attrs): Promise<Tensor[]>;
  call(graph: Graph, args: readonly Tensor[]): Promise<Tensor[]>;
  /** The same, with its ops run in a context that wraps this one's. */
  within(context: Context): Interpreting<Op>;
}
