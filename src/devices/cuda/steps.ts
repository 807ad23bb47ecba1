/** A plan as the launches and the calls of cuBLAS that run it. It needs no GPU to work out. */

import { createHash } from "node:crypto";
import type { Kernel } from "../../compiler/kernel.ts";
import { readKernel } from "../../compiler/kernel-text.ts";
import type { Plan } from "../../compiler/plan.ts";
import { summarizeLaunch } from "../../compiler/summary.ts";
import { elementCount } from "../../core/shape.ts";
import type { Dispatch, DispatchContext, GpuTarget } from "../gpu/dispatch.ts";
import { fusedDispatch } from "../gpu/fused.ts";
import { type Schedule, scheduleOf } from "../gpu/schedule.ts";
import { prelude, renderKernel, threadsPerBlock } from "./cuda-c.ts";
import { type Gemm, gemmSteps } from "./gemm.ts";

export interface KernelLaunch extends Dispatch {
  /** Equal symbols mean equal programs, whatever their type of index. */
  readonly symbol: string;
}

export type Step = KernelLaunch | Gemm;

/** Leaves room for an offset to pass the end, and for the pairs that sorting keeps. */
const mostForInt32 = 2 ** 29;

/** A GPU divides 64-bit integers many times slower, and only huge tensors need them. */
function indexFor({ kernels }: Plan): GpuTarget["index"] {
  const read = kernels.map(readKernel);
  const nodes = read.flatMap((kernel) =>
    kernel.kind === "fused" ? kernel.nodes : [kernel.node, ...(kernel.epilogue?.nodes ?? [])],
  );
  const loads = read.flatMap((kernel) => (kernel.kind === "fused" ? kernel.loads : []));
  const counts = [...nodes.flatMap(({ operands }) => operands), ...loads]
    .flatMap(({ node, view }) => [node.count, elementCount(view.shape)])
    .concat(nodes.map(({ count }) => count));
  const sizes = nodes.map(({ primitive }) => ("size" in primitive ? primitive.size : 0));
  return [...counts, ...sizes].every((count) => count <= mostForInt32) ? "int32" : "int64";
}

function throughCublas(
  kernel: Kernel,
  context: DispatchContext,
  capability: string,
): (Dispatch | Gemm)[] | null {
  if (kernel.kind !== "routine" || kernel.node.primitive.kind !== "matmul") return null;
  const { node, epilogue } = kernel;
  const steps = gemmSteps(node, context, capability);
  if (!steps || !epilogue) return steps;
  const stores = epilogue.stores.filter((store) => store.node !== node);
  return [...steps, fusedDispatch({ ...epilogue, stores }, context)];
}

export const isLaunch = (step: Step): step is KernelLaunch => "symbol" in step;

export interface Steps extends Pick<Schedule, "scratchBytes"> {
  /** For each kernel of the plan. */
  readonly byKernel: readonly (readonly Step[])[];
}

/** `capability` is the GPU's, as in `9.0`. */
export function stepsOf(plan: Plan, capability: string, index = indexFor(plan)): Steps {
  const target = { threads: threadsPerBlock, index, float64: true };
  const { dispatches, scratchBytes } = scheduleOf<Gemm>(plan, target, (kernel, context) =>
    throughCublas(kernel, context, capability),
  );
  const named = (step: Dispatch | Gemm): Step[] => {
    if ("matrices" in step) return [step];
    const hash = createHash("sha256").update(`${index} ${step.key}`).digest("hex");
    return step.workgroups > 0 ? [{ ...step, symbol: `kernel_${hash.slice(0, 24)}` }] : [];
  };
  return { byKernel: dispatches.map((own) => own.flatMap(named)), scratchBytes };
}

export function sourceOf(plan: Plan, capability: string): string {
  const parts = new Map<string, string>();
  for (const [at, steps] of stepsOf(plan, capability).byKernel.entries()) {
    const { name, ops } = summarizeLaunch(plan, at);
    const comment = `// ${name}: ${ops.join(" ")}`;
    for (const step of steps) {
      if (!isLaunch(step)) parts.set(comment, `${comment}, by cuBLAS\n`);
      else if (!parts.has(step.symbol))
        parts.set(step.symbol, `${comment}\n${renderKernel(step.symbol, step)}`);
    }
  }
  return [prelude, ...parts.values()].join("\n");
}
