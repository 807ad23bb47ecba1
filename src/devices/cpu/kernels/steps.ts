/** Chooses the code and the arguments for a kernel. */

import type { FusedKernel, Kernel, RoutineKernel } from "../../../compiler/kernel.ts";
import { partsOf } from "../../../compiler/kernel-text.ts";
import { bytesOf } from "../../../core/dtype.ts";
import type { ChirpOptions, PassOptions } from "../../../ir/fourier/passes.ts";
import type { SortOptions } from "../../../ir/ordering.ts";
import type { Primitive, PrimitiveNode } from "../../../ir/primitives.ts";
import { isThin, productOf } from "../../../ir/product.ts";
import type { ProductOptions, RoundingOptions } from "../../../ir/quantized-product.ts";
import type { WindowOptions } from "../../../ir/window-routines.ts";
import type { AttentionOptions, GradientOptions } from "./attention/shape.ts";
import { attentionSteps, backwardSteps } from "./attention/tiling.ts";
import { isNarrow, narrowSteps } from "./dot/narrow.ts";
import { quantizedStep } from "./dot/quantized.ts";
import { roundRowsStep } from "./dot/rounding.ts";
import { chirpStep, modulateStep } from "./fft/chirp.ts";
import { passStep } from "./fft/pass.ts";
import { fusedStep } from "./fused.ts";
import { checkIndexStep, iotaStep, moveStep } from "./indexing.ts";
import { factorizeSteps } from "./linalg/factorize.ts";
import { isSmall, smallStep } from "./matmul/small.ts";
import { thinPackedStep } from "./matmul/thin-packed.ts";
import { thinStep } from "./matmul/thin-tiling.ts";
import { matmulStep } from "./matmul/tiling.ts";
import { scanStep } from "./scan.ts";
import { compensatedSteps, mayDrift } from "./scatter-sum.ts";
import { floatKeyStep, mergeRunsStep, sortRunsStep } from "./sorting/plain.ts";
import { truePositionsSteps } from "./sorting/positions.ts";
import { searchStep } from "./sorting/search.ts";
import { sortSteps } from "./sorting/tiling.ts";
import { ownSlots, type Step, type StepContext } from "./step.ts";
import { threefryStep } from "./threefry.ts";
import { groupedStep } from "./windows/grouped.ts";
import { groupedFiltersStep } from "./windows/grouped-filters.ts";
import { maxPoolStep } from "./windows/max-pool.ts";
import { unpoolStep } from "./windows/unpool.ts";

type Claimed = Extract<Primitive, { kind: "claimed" }>;

function claimedStep(node: PrimitiveNode, { routine, options }: Claimed, context: StepContext) {
  switch (routine) {
    case "attention":
      return attentionSteps(node, options as AttentionOptions, context);
    case "attentionGradients":
      return backwardSteps(node, options as GradientOptions, context);
    case "roundRows":
      return roundRowsStep(node, options as RoundingOptions, context);
    case "quantizedProduct":
      return quantizedStep(node, options as ProductOptions, context);
    case "grouped":
      return groupedStep(node, options as WindowOptions, context);
    case "groupedFilters":
      return groupedFiltersStep(node, options as WindowOptions, context);
    case "maxPool":
      return maxPoolStep(node, options as WindowOptions, context);
    case "unpool":
      return unpoolStep(node, options as WindowOptions, context);
    case "sort":
      return sortSteps(node, options as SortOptions, context);
    case "truePositions":
      return truePositionsSteps(node, context);
    case "fourierPass":
      return passStep(node, options as PassOptions, context);
    case "chirp":
      return chirpStep(node, options as ChirpOptions, context);
    case "modulate":
      return modulateStep(node, context);
    default:
      throw new Error(`the CPU has no routine ${routine}`);
  }
}

function productSteps(
  node: PrimitiveNode,
  epilogue: FusedKernel | undefined,
  context: StepContext,
) {
  if (isNarrow(node, context.target)) return narrowSteps(node, epilogue, context);
  const product = productOf(node);
  if (!isThin(product)) return matmulStep(node, epilogue, context);
  if (isSmall(node, context.target)) return smallStep(node, context);
  return (product.inPanels ? thinPackedStep : thinStep)(node, context);
}

function routineStep({ node, epilogue }: RoutineKernel, context: StepContext): Step | Step[] {
  const { primitive } = node;
  switch (primitive.kind) {
    case "matmul":
      return productSteps(node, epilogue, context);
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
      return claimedStep(node, primitive, context);
    case "stored":
    case "parameter":
    case "constant":
    case "map":
    case "reduce":
    case "assemble":
      throw new Error(`${primitive.kind} is not a routine`);
  }
}

export function stepsOf(
  kernel: Kernel,
  settings: Pick<StepContext, "target" | "threads" | "generic">,
): Step[] {
  const context: StepContext = {
    ...settings,
    place: ({ id, dtype }, elementOffset = 0) => [id, elementOffset * bytesOf(dtype)],
    workspace: [ownSlots.workspace, 0],
    checkRecord: () => [ownSlots.checkRecord, 0],
  };
  return partsOf(kernel).flatMap((part) =>
    part.kind === "fused" ? fusedStep(part, context) : routineStep(part, context),
  );
}
