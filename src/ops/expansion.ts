/** A composed op or a call, written out as a graph of checked ops for the specs that it is given. */

import { LRUCache } from "lru-cache";
import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import type { TensorSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { type Edge, Graph, type GraphNode, type Signature } from "../ir/graph.ts";
import { type Context, runIn, Tensor } from "./context.ts";
import { findOp } from "./registry.ts";
import { prepare } from "./signature.ts";
import { specialize } from "./specialization.ts";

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

const compositions = new LRUCache<number, Graph>({
  maxSize: 100_000,
  sizeCalculation: ({ nodes }) => 1 + nodes.length,
});

export function expansionOf(signature: Signature): Graph {
  const { id, op, attrs, inputs, defaultFloat } = signature;
  if (findOp(op).inlined) return specialize(attrs.function as Graph, inputs, defaultFloat).graph;
  const graph = compositions.get(id) ?? composition(signature);
  compositions.set(id, graph);
  return graph;
}
