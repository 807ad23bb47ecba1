/** Finds the parameters that a plan would read faster if they were packed, and those that it would not. */

import type { Encoding } from "../core/encoding.ts";
import type { Operand, PrimitiveGraph, PrimitiveNode } from "../ir/primitives.ts";
import { product, sameDims } from "../ir/sizes/arithmetic.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import type { Value } from "../ir/value.ts";

type Node = PrimitiveNode<Dim>;

export interface WeightUse {
  /** Dense matrices that only products and lookups read, with the axis that the products sum over. */
  readonly packable: readonly (readonly [parameter: number, axis: Encoding["axis"]])[];
  /** Packed ones that it has to make dense again. */
  readonly unpacked: readonly number[];
}

/** The readers of each node that runs. */
function readersOf({ nodes, outputs, checks }: PrimitiveGraph<Dim>): Map<Node, Node[]> {
  const readers = new Map([...outputs, ...checks.keys()].map((node) => [node, [] as Node[]]));
  for (const node of nodes.toReversed()) {
    if (!readers.has(node)) continue;
    for (const { node: read } of node.operands)
      readers.get(read)?.push(node) ?? readers.set(read, [node]);
  }
  return readers;
}

/** The axis that a packed `matrix` would need for this reader, or null if none would do. */
function axisFor({ primitive, operands }: Node, matrix: Value): Encoding["axis"] | null {
  const [rows, columns] = [product(matrix.dims.slice(0, -1)), matrix.dims[matrix.rank - 1]];
  const [first, second] = operands as Operand<Dim>[];
  if (primitive.kind === "gather") return sameDims(first.view.shape, [1, rows, columns]) ? 1 : null;
  if (primitive.kind !== "matmul" || first.node === matrix.node) return null;
  // More axes are a convolution's taps if it reads windows, and otherwise a batch.
  if (matrix.rank > 2 && primitive.rowAxes === 1) return null;
  const walk = [...second.view.shape.slice(-1), ...second.view.strides.slice(-2)];
  if (sameDims(walk, [columns, columns, 1])) return 0;
  return sameDims(walk, [rows, 1, columns]) ? 1 : null;
}

export function weightUseOf(
  graph: PrimitiveGraph<Dim>,
  parameters: readonly Value[],
  encodings: ReadonlyMap<number, Encoding>,
): WeightUse {
  const readers = readersOf(graph);
  const [packable, unpacked] = [[] as [number, Encoding["axis"]][], [] as number[]];
  for (const [at, parameter] of parameters.entries()) {
    const own = readers.get(parameter.node);
    if (!own || parameter.rank < 2) continue;
    if (encodings.has(at)) {
      if (!encodings.get(at)?.quantization) unpacked.push(at);
    } else if (own.some(({ primitive }) => primitive.kind === "matmul")) {
      const [axis, ...others] = own.map((reader) => axisFor(reader, parameter));
      if (axis !== null && others.every((other) => other === axis)) packable.push([at, axis]);
    }
  }
  return { packable, unpacked };
}
