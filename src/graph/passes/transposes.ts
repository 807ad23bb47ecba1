/** Joins and cancels permutations, and has a product come out transposed rather than be read so. */

import { isComplex } from "../../core/dtype.ts";
import { allAxes, normalizeAxes, sameShape } from "../../core/shape.ts";
import { matrixTranspose, permuteDims } from "../../ops/table/arrays/manipulation.ts";
import { matmul } from "../../ops/table/linalg/matmul.ts";
import type { Edge, EditableGraph, Node } from "../editable-graph.ts";

const lastTwoSwapped = (rank: number): number[] => [...allAxes(rank - 2), rank - 1, rank - 2];

function permutationOf(node: Node | null): readonly number[] | undefined {
  if (node?.op === "matrix_transpose") return lastTwoSwapped(node.inputs[0].shape.length);
  if (node?.op !== "permute_dims") return undefined;
  return normalizeAxes(node.attrs.axes as number[], node.inputs[0].shape.length);
}

/** Products with a vector, and complex ones, would be summed in another order. */
function isPlainProduct({ node, dtype, shape }: Edge): boolean {
  const hasMatrices = node?.op === "matmul" && node.inputs.every((x) => x.shape.length >= 2);
  return hasMatrices && !isComplex(dtype) && shape.slice(-2).every((size) => size > 1);
}

export function foldTransposes(graph: EditableGraph): void {
  const uses = new Map<Edge, number>();
  for (const edge of [...graph.fetches, ...graph.nodes.flatMap(({ inputs }) => inputs)])
    uses.set(edge, (uses.get(edge) ?? 0) + 1);
  graph.rewrite((node) => {
    const outer = permutationOf(node);
    if (!outer) return;
    const [x] = node.inputs;
    const inner = permutationOf(x.node);
    const source = inner ? (x.node as Node).inputs[0] : x;
    const axes = inner ? outer.map((axis) => inner[axis]) : outer;
    if (sameShape(axes, allAxes(axes.length))) return source;
    if (inner) return permuteDims(source, { axes });
    if (uses.get(x) !== 1 || !isPlainProduct(x) || !sameShape(axes, lastTwoSwapped(axes.length)))
      return;
    const { inputs, attrs } = x.node as Node;
    return matmul(matrixTranspose(inputs[1]), matrixTranspose(inputs[0]), attrs);
  });
}
