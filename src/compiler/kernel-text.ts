/**
 * A kernel as JSON, with nothing in it of where it stands in its graph. Equal texts are one kernel,
 * and a device can keep what it has worked out under the text.
 */

import type { Operand, Primitive, PrimitiveNode } from "../ir/primitives.ts";
import { isThin, productOf } from "../ir/product.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import type { FusedKernel, Kernel } from "./kernel.ts";

type Node = PrimitiveNode<Dim>;

/** The same shape of object, with other nodes. The text has their indices in a list. */
function withNodes<D extends Dim>(
  kernel: Kernel<D>,
  change: (node: PrimitiveNode<D>) => PrimitiveNode<D>,
): Kernel<D> {
  const fused = (given: FusedKernel<D>): FusedKernel<D> => ({
    ...given,
    nodes: given.nodes.map(change),
    loads: given.loads.map((load) => ({ ...load, node: change(load.node) })),
    stores: given.stores.map((store) => ({ ...store, node: change(store.node) })),
  });
  if (kernel.kind === "fused") return fused(kernel);
  const { node, epilogue } = kernel;
  return { kind: "routine", node: change(node), epilogue: epilogue && fused(epilogue) };
}

const stored: Primitive = { kind: "stored" };

/** `slotOf` gives a node's new id: the place of its buffer in a launch, or -1 if it has none. */
export function writeKernel(kernel: Kernel<Dim>, slotOf: (node: Node) => number): string {
  const computed =
    kernel.kind === "fused" ? kernel.nodes : [kernel.node, ...(kernel.epilogue?.nodes ?? [])];
  const [nodes, indices] = [[] as object[], new Map<Node, number>()];
  const numbered = (node: Node): Node => {
    if (!indices.has(node)) {
      const { primitive, dtype, count, op } = node;
      const isOwn = computed.includes(node);
      // Each part of an `assemble` is a kernel, which must not list all the others.
      const isWhole = isOwn && primitive.kind !== "assemble";
      const operands = isWhole
        ? node.operands.map(({ node, view }) => ({ node: numbered(node), view }))
        : [];
      // A device may want to know that an operand was widened from half floats.
      const isKept = isWhole || (primitive.kind === "map" && kernel.kind === "routine");
      const described = { id: slotOf(node), primitive: isKept ? primitive : stored, dtype, count };
      indices.set(node, nodes.push({ ...described, operands, op: isOwn ? op : "" }) - 1);
    }
    return indices.get(node) as unknown as Node;
  };
  const numberedKernel = withNodes(kernel, numbered);
  return JSON.stringify([nodes, numberedKernel]);
}

export function readKernel(text: string): Kernel {
  const [nodes, kernel] = JSON.parse(text) as [PrimitiveNode[], Kernel];
  const nodeAt = (index: PrimitiveNode) => nodes[index as unknown as number];
  for (const operand of nodes.flatMap(({ operands }) => operands))
    (operand as { node: Operand["node"] }).node = nodeAt(operand.node);
  return withNodes(kernel, nodeAt);
}

/** A product that turns out to have few rows has a kernel of its own, which takes no epilogue. */
export function partsOf(kernel: Kernel): Kernel[] {
  if (kernel.kind === "fused" || !kernel.epilogue || !isThin(productOf(kernel.node)))
    return [kernel];
  const { node, epilogue } = kernel;
  const stores = epilogue.stores.filter((store) => store.node !== node);
  return [
    { kind: "routine", node },
    { ...epilogue, stores },
  ];
}
