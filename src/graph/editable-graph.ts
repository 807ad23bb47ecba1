/** A graph on known shapes, in the form that passes rewrite. Its function calls are inlined. */

import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import type { Shape } from "../core/shape.ts";
import { formatSpec, sameSpec, type TensorSpec } from "../core/spec.ts";
import { invalid } from "../core/status.ts";
import { type Attrs, Graph, type Signature } from "../ir/graph.ts";
import { type Dim, isNumber } from "../ir/sizes/expression.ts";
import { type Context, runIn, Tensor } from "../ops/context.ts";
import { expansionOf } from "../ops/expansion.ts";
import { findOp } from "../ops/registry.ts";
import { constant } from "../ops/table/arrays/creation.ts";
import { SizeReader } from "./form.ts";

export class Edge extends Tensor {
  declare readonly shape: Shape;

  /** A feed has no node. */
  constructor(
    spec: TensorSpec,
    readonly node: Node | null,
    /** It follows from a size that the plan leaves open, so its shape is only an example's. */
    readonly isOpen: boolean,
  ) {
    super(spec);
  }

  /** It holds no memory, and lives as long as its graph. */
  override release(): void {}
}

/** Where a node came from, so that a fault is blamed on the op that the user wrote. */
interface Provenance {
  readonly source: number;
  readonly origin: string | undefined;
  readonly inFunction: boolean;
}

export class Node {
  readonly outputs: readonly Edge[];
  readonly isOpen: boolean;

  constructor(
    readonly signature: Signature,
    public inputs: readonly Edge[],
    readonly provenance: Provenance,
    readonly dims?: readonly Dim[],
  ) {
    this.isOpen = dims !== undefined || inputs.some(({ isOpen }) => isOpen);
    this.outputs = signature.outputs.map((spec) => new Edge(spec, this, this.isOpen));
  }

  get op(): string {
    return this.signature.op;
  }

  get attrs(): Attrs {
    return this.signature.attrs;
  }

  /** Graphs are pure, so the only effect that a node can have is to report a fault. */
  get stateful(): boolean {
    return findOp(this.op).checksValues;
  }
}

/** Gives what replaces the node's outputs, or nothing to keep it. It may call op functions. */
export type Visit = (node: Node) => Tensor | readonly Tensor[] | undefined;

class Appender implements Context {
  constructor(
    private readonly nodes: Node[],
    private readonly provenance: Provenance,
    readonly defaultFloat: DType,
  ) {}

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Tensor[] {
    const { nodes, provenance } = this;
    const node = new Node(signature, inputs as Edge[], { ...provenance, origin });
    nodes.push(node);
    return [...node.outputs];
  }

  scalar(value: Scalar, dtype: DType): Tensor {
    return runIn(this, undefined, () => [
      constant({ value: HostTensor.of(dtype, [], [value]) }),
    ])[0];
  }

  read(): never {
    throw invalid("a pass cannot use variables, since graphs are pure");
  }

  assign(): never {
    return this.read();
  }
}

export class EditableGraph {
  readonly feeds: readonly Edge[];
  readonly fetches: readonly Edge[];
  /** In an order in which they can run. */
  nodes: readonly Node[];
  /** Counts the changes, so that what was inferred before one can be refused after it. */
  version = 0;
  private readonly fetched: ReadonlySet<Node | null>;

  /** `dims` has the sizes of the graph's form, if some of them are open. */
  constructor(graph: Graph, dims?: readonly Dim[]) {
    const [nodes, reader] = [[] as Node[], dims && new SizeReader(dims)];
    const add = (
      signature: Signature,
      inputs: readonly Edge[],
      provenance: Provenance,
    ): readonly Edge[] => {
      if (!findOp(signature.op).inlined)
        return nodes[
          nodes.push(new Node(signature, inputs, provenance, reader?.openFor(signature))) - 1
        ].outputs;
      return expansionOf(signature).evaluate(inputs, (inner, edges) =>
        add(inner.signature, edges, {
          ...provenance,
          origin: inner.origin ?? provenance.origin,
          inFunction: true,
        }),
      );
    };
    this.feeds = graph.parameters.map((spec) => {
      const shape = reader?.take(spec.shape?.length ?? 0) ?? [];
      return new Edge(spec, null, !shape.every(isNumber));
    });
    this.fetches = graph.evaluate(this.feeds, ({ signature }, inputs, source) =>
      add(signature, inputs, { source, origin: undefined, inFunction: false }),
    );
    this.nodes = nodes;
    this.fetched = new Set(this.fetches.map(({ node }) => node));
  }

  /** Such a node is never removed or replaced, though its inputs may be. */
  isPreserved(node: Node): boolean {
    return this.isRoot(node) || node.isOpen;
  }

  /** Visits, in order, each node that is not preserved. Its inputs have been rewritten already. */
  rewrite(visit: Visit): void {
    const nodes: Node[] = [];
    const replacements = new Map<Edge, Edge>();
    const defined = new Set<Node | null>([null]);
    for (const node of this.nodes) {
      if (node.inputs.some((edge) => replacements.has(edge)))
        node.inputs = node.inputs.map((edge) => replacements.get(edge) ?? edge);
      const first = nodes.length;
      const context = new Appender(nodes, node.provenance, node.signature.defaultFloat);
      const given = this.isPreserved(node)
        ? []
        : (runIn(context, node.provenance.origin, () => [visit(node) ?? []].flat()) as Edge[]);
      const replaces = given.some((edge) => edge.node !== node);
      if (!replaces) nodes.splice(first, Infinity, node);
      for (const added of nodes.slice(first)) {
        this.requireDefined(added.inputs, defined, node);
        defined.add(added);
      }
      if (!replaces) continue;
      this.requireDefined(given, defined, node);
      requireAlike(node, given);
      for (const [at, output] of node.outputs.entries()) replacements.set(output, given[at]);
    }
    if (replacements.size > 0) this.change(nodes);
  }

  /** Removes the nodes that no fetch or check depends on. */
  prune(): void {
    const kept = this.ancestry(this.nodes.filter((node) => this.isRoot(node)));
    if (kept.length < this.nodes.length) this.change(kept);
  }

  toGraph(): Graph {
    return asGraph(this.feeds, this.nodes, this.fetches);
  }

  /** The part that computes `edges`, which must depend on no feed. */
  closedGraph(edges: readonly Edge[]): Graph {
    return asGraph([], this.ancestry(edges.map(({ node }) => node)), edges);
  }

  private isRoot(node: Node): boolean {
    return this.fetched.has(node) || node.stateful;
  }

  private ancestry(roots: readonly (Node | null)[]): Node[] {
    const needed = new Set(roots);
    for (const node of this.nodes.toReversed()) {
      if (needed.has(node)) for (const input of node.inputs) needed.add(input.node);
    }
    return this.nodes.filter((node) => needed.has(node));
  }

  private requireDefined(
    edges: readonly Edge[],
    defined: ReadonlySet<Node | null>,
    at: Node,
  ): void {
    if (edges.every((edge) => edge instanceof Edge && defined.has(edge.node))) return;
    throw invalid(`the replacement of ${at.op} must use only edges that are computed before it`);
  }

  private change(nodes: readonly Node[]): void {
    this.nodes = nodes;
    this.version++;
  }
}

function requireAlike({ op, outputs }: Node, given: readonly Edge[]): void {
  if (given.length === outputs.length && given.every((edge, at) => sameSpec(edge, outputs[at])))
    return;
  const [needs, got] = [outputs, given].map((edges) => edges.map(formatSpec).join(", "));
  throw invalid(`the replacement of ${op} must be ${needs}, got ${got}`);
}

function asGraph(feeds: readonly Edge[], nodes: readonly Node[], fetches: readonly Edge[]): Graph {
  const edges = [...feeds, ...nodes.flatMap(({ outputs }) => outputs)];
  const numbers = new Map(edges.map((edge, number) => [edge, number]));
  const numberOf = (edge: Edge) => numbers.get(edge) as number;
  return new Graph(
    feeds.map(({ dtype, shape }) => ({ dtype, shape })),
    nodes.map(({ signature, inputs, dims, provenance: { source, origin } }) => ({
      signature,
      inputs: inputs.map(numberOf),
      origin,
      source,
      dims,
    })),
    fetches.map(numberOf),
  );
}
