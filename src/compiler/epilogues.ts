/** Folds the elementwise work that follows a matmul into it, while its sums are still at hand. */

import { bytesOf } from "../core/dtype.ts";
import type { Operand, PrimitiveNode } from "../ir/primitives.ts";
import { isThin, productOf } from "../ir/product.ts";
import { product as countOf, mayReach } from "../ir/sizes/arithmetic.ts";
import type { Dim } from "../ir/sizes/expression.ts";
import { denseView, isDense, isWhole, reshapeView } from "../ir/view.ts";
import { type FusedKernel, type Kernel, readsOf } from "./kernel.ts";

/** An epilogue means compiling another matmul, which small products would never repay. */
const leastElements = 1 << 14;

/** `kernel` over the product's `[...batch, m, n]`, or null if it does not fit a tile's write-back. */
function asEpilogue(
  kernel: FusedKernel<Dim>,
  product: PrimitiveNode<Dim>,
): FusedKernel<Dim> | null {
  const sizes = productOf(product);
  if (isThin(sizes)) return null;
  const { batch, m, n } = sizes;
  const extents = [...batch, m, n];
  if (kernel.reduction || countOf(kernel.extents) !== product.count) return null;
  if (kernel.terms.some(({ dtype }) => bytesOf(dtype) > Math.max(4, bytesOf(product.dtype))))
    return null;
  const reshaped = <T extends Operand<Dim>>(access: T): T[] => {
    const view = reshapeView(access.view, extents);
    const fits =
      access.node === product
        ? isWhole(access.view, product.count)
        : view?.strides.at(-1) === 0 || view?.strides.at(-1) === 1;
    return view && fits ? [{ ...access, view }] : [];
  };
  const [loads, stores] = [
    kernel.loads.flatMap(reshaped),
    kernel.stores.filter(({ view }) => isDense(view)).flatMap(reshaped),
  ];
  if (loads.length < kernel.loads.length || stores.length < kernel.stores.length) return null;
  return { ...kernel, extents, loads, stores };
}

/** Also stores the product itself, for the kernels that read it later. */
function keeping(product: PrimitiveNode<Dim>, epilogue: FusedKernel<Dim>): FusedKernel<Dim> {
  const { terms, loads, stores, extents } = epilogue;
  const term = terms.findIndex((each) => each.kind === "load" && loads[each.load].node === product);
  return { ...epilogue, stores: [...stores, { node: product, view: denseView(extents), term }] };
}

/** The matmul moves to the place of its first reader. */
export function withEpilogues(
  kernels: readonly Kernel<Dim>[],
  outputs: readonly PrimitiveNode<Dim>[],
): Kernel<Dim>[] {
  const firstReaders = new Map<PrimitiveNode<Dim>, Kernel<Dim>>();
  const readers = new Map(outputs.map((node) => [node, 1]));
  for (const kernel of kernels) {
    for (const node of new Set(readsOf(kernel))) {
      if (!firstReaders.has(node)) firstReaders.set(node, kernel);
      readers.set(node, (readers.get(node) ?? 0) + 1);
    }
  }
  const products = new Set(
    kernels.flatMap((kernel) => (kernel.kind === "routine" ? [kernel.node] : [])),
  );
  const folded = new Set<PrimitiveNode<Dim>>();
  const joined = kernels.map((kernel): Kernel<Dim> => {
    if (kernel.kind !== "fused") return kernel;
    for (const { node } of kernel.loads) {
      const isProduct =
        products.has(node) &&
        node.primitive.kind === "matmul" &&
        mayReach(node.count, leastElements);
      const epilogue = isProduct && firstReaders.get(node) === kernel && asEpilogue(kernel, node);
      if (!epilogue) continue;
      folded.add(node);
      return {
        kind: "routine",
        node,
        epilogue: readers.get(node) === 1 ? epilogue : keeping(node, epilogue),
      };
    }
    return kernel;
  });
  return joined.filter(
    (kernel) => kernel.kind === "fused" || kernel.epilogue || !folded.has(kernel.node),
  );
}
