/** What a kernel does, in the terms of a profile. */

import { bytesOf } from "../core/dtype.ts";
import { elementCount } from "../core/shape.ts";
import type { Operand } from "../ir/primitives.ts";
import { productOf } from "../ir/product.ts";
import { sizesOfQuantized } from "../ir/quantized-product.ts";
import type { FusedKernel, Kernel } from "./kernel.ts";
import { readKernel } from "./kernel-text.ts";
import type { Plan } from "./plan.ts";

export interface KernelSummary {
  /** Its kind and sizes, such as `matmul 256x512x784`. */
  readonly name: string;
  /** The ops that it computes all or part of. */
  readonly ops: readonly string[];
  /** Scalar operations. A multiply-add is two, and a function such as `exp` is one. */
  readonly operations: number;
  /** The least that it must read and write. */
  readonly bytes: number;
}

function bytesMoved(accesses: readonly Operand[]): number {
  return accesses.reduce((sum, { node, view }) => {
    const distinct = elementCount(view.shape.filter((_, axis) => view.strides[axis] !== 0));
    return sum + Math.min(node.count, distinct) * bytesOf(node.dtype);
  }, 0);
}

function operationsOf({ nodes }: FusedKernel): number {
  return nodes.reduce((sum, { primitive, operands }) => {
    const moves =
      primitive.kind === "stored" || (primitive.kind === "map" && primitive.fn === "cast");
    return moves ? sum : sum + elementCount(operands[0].view.shape);
  }, 0);
}

export const summarizeLaunch = ({ kernels, launches }: Plan, at: number): KernelSummary =>
  summarize(readKernel(kernels[launches.kernels[at]]));

export function summarize(kernel: Kernel): KernelSummary {
  if (kernel.kind === "fused") {
    const { nodes, extents, reduction, loads, stores } = kernel;
    const operations = operationsOf(kernel);
    return {
      name: `${reduction ? "reduce" : operations > 0 ? "map" : "copy"} ${extents.join("x")}`,
      ops: [...new Set(nodes.map(({ op }) => op))],
      operations,
      bytes: bytesMoved([...loads, ...stores]),
    };
  }
  const { node, epilogue } = kernel;
  const ops = [...new Set([node, ...(epilogue?.nodes ?? [])].map(({ op }) => op))];
  const others = epilogue?.loads.filter((load) => load.node !== node) ?? [];
  const written = epilogue ? bytesMoved(epilogue.stores) : node.count * bytesOf(node.dtype);
  const bytes = bytesMoved([...node.operands, ...others]) + written;
  const { primitive } = node;
  const routine = primitive.kind === "claimed" ? primitive.routine : primitive.kind;
  if (routine === "quantizedProduct") {
    const [m, n, k] = sizesOfQuantized(node);
    return { name: `quantized matmul ${m}x${n}x${k}`, ops, operations: 2 * m * n * k, bytes };
  }
  if (primitive.kind !== "matmul")
    return { name: `${routine} ${node.count}`, ops, operations: 0, bytes };
  const { batch, m, n, k } = productOf(node);
  const operations = 2 * node.count * k + (epilogue ? operationsOf(epilogue) : 0);
  return { name: `matmul ${[...batch, m, n, k].join("x")}`, ops, operations, bytes };
}
