/** Folds the elementwise work that follows a matmul into it, so that the product is never stored. */

import { bytesOf } from "../core/dtype.ts";
import { elementCount } from "../core/shape.ts";
import type { Operand, PrimitiveNode } from "../ir/primitives.ts";
import { isDense, reshapeView } from "../ir/view.ts";
import { type FusedKernel, type Kernel, readsOf } from "./kernel.ts";

/** An epilogue means compiling another matmul, which small products would never repay. */
const leastElements = 1 << 14;

/** `kernel` over the product's `[...batch, m, n]`, or null if it does not fit a tile's write-back. */
function asEpilogue(kernel: FusedKernel, product: PrimitiveNode): FusedKernel | null {
  const [a, b] = product.operands;
  const extents = [...a.view.shape.slice(0, -1), ...b.view.shape.slice(-1)];
  if (kernel.reduction || elementCount(kernel.extents) !== product.count) return null;
  if (kernel.terms.some(({ dtype }) => bytesOf(dtype) > Math.max(4, bytesOf(product.dtype))))
    return null;
  const reshaped = <T extends Operand>(access: T): T[] => {
    const view = reshapeView(access.view, extents);
    const fits =
      access.node === product ? isDense(access.view) : [0, 1].includes(view?.strides.at(-1) ?? -1);
    return view && fits ? [{ ...access, view }] : [];
  };
  const [loads, stores] = [
    kernel.loads.flatMap(reshaped),
    kernel.stores.filter(({ view }) => isDense(view)).flatMap(reshaped),
  ];
  if (loads.length < kernel.loads.length || stores.length < kernel.stores.length) return null;
  return { ...kernel, extents, loads, stores };
}

/** The matmul moves to its epilogue's place, which is safe as nothing else reads it. */
export function withEpilogues(
  kernels: readonly Kernel[],
  outputs: readonly PrimitiveNode[],
): Kernel[] {
  const readers = new Map<PrimitiveNode, number>();
  for (const node of [...outputs, ...kernels.flatMap(readsOf)])
    readers.set(node, (readers.get(node) ?? 0) + 1);
  const folded = new Set<PrimitiveNode>();
  const joined = kernels.map((kernel): Kernel => {
    if (kernel.kind !== "fused") return kernel;
    for (const { node } of kernel.loads) {
      if (node.primitive.kind !== "matmul" || node.count < leastElements || readers.get(node) !== 1)
        continue;
      const epilogue = asEpilogue(kernel, node);
      if (!epilogue) continue;
      folded.add(node);
      return { kind: "routine", node, epilogue };
    }
    return kernel;
  });
  return joined.filter(
    (kernel) => kernel.kind === "fused" || kernel.epilogue || !folded.has(kernel.node),
  );
}
