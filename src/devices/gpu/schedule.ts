/** Turns a plan into the dispatches that a GPU runs in order. Back ends render and launch them. */

import type { Kernel } from "../../compiler/kernel.ts";
import { partsOf } from "../../compiler/kernel-text.ts";
import { aligned } from "../../compiler/memory.ts";
import { type KernelLaunch, launchesOf, type Plan } from "../../compiler/plan.ts";
import { bytesOf } from "../../core/dtype.ts";
import type { PrimitiveNode } from "../../ir/primitives.ts";
import {
  type BufferRef,
  checkRecordBytes,
  type Dispatch,
  type DispatchContext,
  type GpuTarget,
  written,
} from "./dispatch.ts";
import { fusedDispatch } from "./fused.ts";
import { checkIndex, gather, iota, scatter } from "./indexing.ts";
import { matmulDispatch } from "./matmul.ts";
import { scan } from "./scan.ts";
import { floatKey, mergeRuns, search, sortRuns } from "./sorting.ts";
import { threefry } from "./threefry.ts";

export interface Schedule<Own = never> {
  /** For each launch of the plan. Each dispatch must see the stores of those before it. */
  readonly dispatches: readonly (readonly (Dispatch | Own)[])[];
  /** The size of the space `scratch`. */
  readonly scratchBytes: number;
}

function dispatchesOf(kernel: Kernel, context: DispatchContext): Dispatch | Dispatch[] {
  if (kernel.kind === "fused") return fusedDispatch(kernel, context);
  const { node, epilogue } = kernel;
  const { primitive } = node;
  switch (primitive.kind) {
    case "matmul":
      return matmulDispatch(node, epilogue, context);
    case "threefry":
      return threefry(node, context);
    case "iota":
      return iota(node, context);
    case "checkIndex":
      return checkIndex(node, primitive.size, primitive.wrap, context);
    case "gather":
      return gather(node, context);
    case "scatterAdd":
    case "scatterSet":
      return scatter(node, primitive.size, context);
    case "scan":
      return scan(node, primitive.fn, context);
    case "floatKey":
      return floatKey(node, context);
    case "sortRuns":
      return sortRuns(node, primitive.run, context);
    case "mergeRuns":
      return mergeRuns(node, primitive.run, context);
    case "search":
      return search(node, primitive.afterTies, context);
    case "factorize":
    case "claimed":
    case "stored":
    case "parameter":
    case "constant":
    case "map":
    case "reduce":
    case "assemble":
      throw new Error(`${primitive.kind} is not a routine of a GPU`);
  }
}

function placeIn(launch: KernelLaunch, node: PrimitiveNode, elementOffset: number): BufferRef {
  const [{ space, index, offset }, { dtype }] = [launch.locate(node), node];
  return { space, index, offset: offset + elementOffset * bytesOf(dtype), dtype };
}

/** A back end that has its own way to run a kernel gives the steps from `own`, and otherwise null. */
export function scheduleOf<Own = never>(
  plan: Plan,
  target: GpuTarget,
  own?: (kernel: Kernel, context: DispatchContext) => (Dispatch | Own)[] | null,
): Schedule<Own> {
  let scratchBytes = 0;
  const dispatches = launchesOf(plan).map((launch) => {
    let used = 0;
    const context: DispatchContext = {
      target,
      read: ({ node, view }) => placeIn(launch, node, view.offset),
      write: (node, elementOffset = 0) => written(placeIn(launch, node, elementOffset)),
      scratch(count, dtype) {
        const offset = used;
        used += aligned(count * bytesOf(dtype));
        scratchBytes = Math.max(scratchBytes, used);
        return { space: "scratch", index: 0, offset, dtype };
      },
      checkRecord: () =>
        written({
          space: "checks",
          index: 0,
          offset: launch.check * checkRecordBytes,
          dtype: "int64",
        }),
    };
    return partsOf(launch.kernel).flatMap<Dispatch | Own>(
      (kernel) => own?.(kernel, context) ?? dispatchesOf(kernel, context),
    );
  });
  return { dispatches, scratchBytes };
}
