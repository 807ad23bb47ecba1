/** Gives each component of a parallel device a stream of random numbers of its own. */

import { HostTensor } from "../../core/host-tensor.ts";
import { type Attrs, type Edge, Graph, type GraphNode } from "../../ir/graph.ts";
import { findOp } from "../../ops/registry.ts";
import { prepare } from "../../ops/signature.ts";
import { draws, isDraw } from "../../ops/variation.ts";

/** 2^64 over the golden ratio. With a step of 1, rank 1 of one seed would be rank 0 of the next. */
const keyStep = 0x9e3779b97f4a7c15n;

/** A function must stay the same object, or each call would be planned again. */
const known = new WeakMap<Graph, Map<number, Graph>>();

/**
 * The graph, with each draw's key moved by the rank and then moved back, so that the components
 * still agree on the state. Rank 0 draws what a single device would.
 */
export function onStream(graph: Graph, rank: number): Graph {
  if (rank === 0 || !graph.nodes.some(({ signature }) => draws(signature))) return graph;
  const ranks = known.get(graph) ?? new Map<number, Graph>();
  const moved = ranks.get(rank) ?? withMovedKeys(graph, rank);
  known.set(graph, ranks.set(rank, moved));
  return moved;
}

function withMovedKeys(graph: Graph, rank: number): Graph {
  const value = HostTensor.of("uint64", [2], [BigInt.asUintN(64, keyStep * BigInt(rank)), 0n]);
  const specs = [...graph.parameters];
  const nodes: GraphNode[] = [];
  const append = (node: GraphNode): Edge[] => {
    nodes.push(node);
    return node.signature.outputs.map((spec) => specs.push(spec) - 1);
  };
  const outputs = graph.evaluate([...specs.keys()], ({ signature, origin }, inputs) => {
    const run = (op: string, attrs: Attrs, taken: Edge[]) => {
      const operands = taken.map((edge) => specs[edge]);
      const made = prepare(findOp(op), attrs, operands, signature.defaultFloat);
      return append({ signature: made, inputs: taken, origin });
    };
    if (!draws(signature)) return append({ signature, inputs, origin });
    if (isDraw(signature)) {
      const [step] = run("constant", { value }, []);
      const [state] = run("add", {}, [inputs[0], step]);
      const [values, next] = append({ signature, inputs: inputs.with(0, state), origin });
      return [values, ...run("subtract", {}, [next, step])];
    }
    const attrs = Object.entries(signature.attrs).map(([name, each]) => [
      name,
      each instanceof Graph ? onStream(each, rank) : each,
    ]);
    return run(signature.op, Object.fromEntries(attrs), inputs);
  });
  return new Graph(graph.parameters, nodes, outputs);
}
