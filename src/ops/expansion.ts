/** A composed op or a call, written out as a graph of checked ops for the specs that it is given. */

import { LRUCache } from "lru-cache";
import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import { formatSpec, type TensorSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { type Edge, Graph, type GraphNode, type Signature } from "../ir/graph.ts";
import { type Context, runIn, Tensor } from "./context.ts";
import { findOp } from "./registry.ts";
import { prepare } from "./signature.ts";

class Numbered extends Tensor {
  constructor(
    spec: TensorSpec,
    readonly edge: Edge,
  ) {
    super(spec);
  }
}

const edgeOf = (tensor: Tensor): Edge => (tensor as Numbered).edge;

class Recorder implements Context {
  readonly nodes: GraphNode[] = [];
  private edges = 0;

  constructor(readonly defaultFloat: DType) {}

  tensors(specs: readonly TensorSpec[]): Tensor[] {
    return specs.map((spec) => new Numbered(spec, this.edges++));
  }

  execute(signature: Signature, inputs: readonly Tensor[]): Tensor[] {
    this.nodes.push({ signature, inputs: inputs.map(edgeOf) });
    return this.tensors(signature.outputs);
  }

  scalar(scalar: Scalar, dtype: DType): Tensor {
    const value = HostTensor.of(dtype, [], [scalar]);
    return this.execute(prepare(findOp("constant"), { value }, [], this.defaultFloat), [])[0];
  }

  read(): never {
    throw new StatusError("INTERNAL", "a graph used a variable, though graphs are pure");
  }

  assign(): never {
    return this.read();
  }
}

function composition({ op, attrs, inputs, defaultFloat }: Signature): Graph {
  const recorder = new Recorder(defaultFloat);
  const parameters = recorder.tensors(inputs);
  const results = runIn(recorder, undefined, () => findOp(op).compose?.(parameters, attrs) ?? []);
  return new Graph(inputs, recorder.nodes, results.map(edgeOf));
}

/** A tree of the ops that have been checked, by their traced signature and then each input's spec. */
interface Checked extends Map<object, Checked> {
  signature?: Signature;
}

/** A call is checked and then planned, with the same specs. */
const latest = new WeakMap<Graph, { key: string; graph: Graph }>();

/** The function with its ops checked again, since sizes that were unknown may now be known. */
export function specialized(graph: Graph, args: readonly TensorSpec[], defaultFloat: DType): Graph {
  const names = args.map(formatSpec);
  const key = `${defaultFloat} ${names}`;
  const known = latest.get(graph);
  if (known?.key === key) return known.graph;
  // Equal specs become one object, so that a model's layers, which repeat, are checked only once.
  const distinct = new Map(args.map(({ dtype, shape }, at) => [names[at], { dtype, shape }]));
  const parameters = names.map((name) => distinct.get(name) as TensorSpec);
  const [root, nodes]: [Checked, GraphNode[]] = [new Map(), []];
  const branch = (tree: Checked, step: object): Checked =>
    tree.get(step) ?? (tree.set(step, new Map()).get(step) as Checked);
  graph.evaluate(parameters, ({ signature, inputs, origin }, specs) => {
    const leaf = specs.reduce(branch, branch(root, signature));
    leaf.signature ??= prepare(findOp(signature.op), signature.attrs, specs, defaultFloat);
    nodes.push({ signature: leaf.signature, inputs, origin });
    return leaf.signature.outputs;
  });
  const made = new Graph(parameters, nodes, graph.outputs);
  latest.set(graph, { key, graph: made });
  return made;
}

const compositions = new LRUCache<number, Graph>({
  maxSize: 100_000,
  sizeCalculation: ({ nodes }) => 1 + nodes.length,
});

export function expansionOf(signature: Signature): Graph {
  const { id, op, attrs, inputs, defaultFloat } = signature;
  if (findOp(op).inlined) return specialized(attrs.function as Graph, inputs, defaultFloat);
  const graph = compositions.get(id) ?? composition(signature);
  compositions.set(id, graph);
  return graph;
}
