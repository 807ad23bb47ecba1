/** Chooses the code and the arguments for each kernel of a plan. */

import type { Kernel, RoutineKernel } from "../../../compiler/kernel.ts";
import type { Plan } from "../../../compiler/plan.ts";
import { bytesOf } from "../../../core/dtype.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { isThin, productOf } from "../../../ir/product.ts";
import type { CpuTarget } from "../toolchain.ts";
import { attentionStep } from "./attention/tiling.ts";
import { fusedSteps } from "./fused.ts";
import { checkIndexStep, iotaStep, moveStep } from "./indexing.ts";
import { factorizeSteps } from "./linalg/factorize.ts";
import { thinStep } from "./matmul/thin.ts";
import { matmulStep } from "./matmul/tiling.ts";
import { scanStep } from "./scan.ts";
import { compensatedSteps, mayDrift } from "./scatter-sum.ts";
import { floatKeyStep, mergeRunsStep, searchStep, sortRunsStep } from "./sorting.ts";
import {
  type BufferRef,
  checkRecordWords,
  fixedSlots,
  type Step,
  type StepContext,
} from "./step.ts";
import { threefryStep } from "./threefry.ts";

function routineStep({ node, epilogue }: RoutineKernel, context: StepContext): Step | Step[] {
  const { primitive } = node;
  switch (primitive.kind) {
    case "matmul":
      return isThin(productOf(node))
        ? thinStep(node, context)
        : matmulStep(node, epilogue, context);
    case "factorize":
      return factorizeSteps(node, primitive.job, context);
    case "threefry":
      return threefryStep(node, context);
    case "iota":
      return iotaStep(node, context);
    case "checkIndex":
      return checkIndexStep(node, primitive.size, primitive.wrap, context);
    case "scatterAdd":
      return mayDrift(node)
        ? compensatedSteps(node, primitive.size, context)
        : moveStep(node, context);
    case "gather":
    case "scatterSet":
      return moveStep(node, context);
    case "scan":
      return scanStep(node, primitive.fn, context);
    case "floatKey":
      return floatKeyStep(node, context);
    case "sortRuns":
      return sortRunsStep(node, primitive.run, context);
    case "mergeRuns":
      return mergeRunsStep(node, primitive.run, context);
    case "search":
      return searchStep(node, primitive.afterTies, context);
    case "claimed":
      return attentionStep(node, primitive.options.causal === true, context);
    case "parameter":
    case "constant":
    case "map":
    case "reduce":
    case "assemble":
      throw new Error(`${primitive.kind} is not a routine`);
  }
}

function placeIn(plan: Plan, node: PrimitiveNode, elementOffset: number): BufferRef {
  const location = plan.locations[node.id];
  if (!location) throw new Error(`node ${node.id} has no place in memory`);
  const bytes = elementOffset * bytesOf(node.dtype);
  if ("offset" in location) return [fixedSlots[location.space], location.offset + bytes];
  const first = fixedSlots.count + (location.space === "result" ? plan.parameterDTypes.length : 0);
  return [first + location.index, bytes];
}

/** The steps of each kernel. Plans that share a kernel also share its places, so `known` keeps them. */
export function stepsOf(
  plan: Plan,
  target: CpuTarget,
  threads: number,
  known = new WeakMap<Kernel, Step[]>(),
): Step[][] {
  const checks = new Map(plan.checks.map(({ id }, index) => [id, index]));
  const context: StepContext = {
    target,
    threads,
    generic: !plan.fused,
    place: (node, elementOffset = 0) => placeIn(plan, node, elementOffset),
    workspace: [fixedSlots.arena, plan.arenaBytes],
    checkRecord: (node) => [
      fixedSlots.checks,
      (checks.get(node.id) as number) * checkRecordWords * 8,
    ],
  };
  const fused = fusedSteps(context);
  return plan.kernels.map((kernel) => {
    const isShared = plan.shared?.has(kernel);
    const kept = isShared && known.get(kernel);
    if (kept) return kept;
    const steps = [kernel.kind === "fused" ? fused(kernel) : routineStep(kernel, context)].flat();
    // The workspace lies past the arena, whose size differs from plan to plan.
    if (isShared && !steps.some((step) => step.workspaceBytes)) known.set(kernel, steps);
    return steps;
  });
}
