/** Work that runs wholly on one device, in a queue of its own, so that several can run at once. */

import { releaseAll } from "../core/counted.ts";
import { isKnown } from "../core/shape.ts";
import type { Graph, Signature } from "../ir/graph.ts";
import { runIn, type Tensor } from "../ops/context.ts";
import { findOp } from "../ops/registry.ts";
import {
  type Computed,
  type LogicalDevice,
  type Outcome,
  releaseValues,
  retained,
} from "./delegate.ts";
import type { DeviceSet } from "./device-set.ts";
import { createEager } from "./eager.ts";
import type { EagerContext } from "./eager-context.ts";
import { interpreterOf } from "./interpreter.ts";
import { Placer } from "./placement/placer.ts";
import type { RunContext } from "./run-context.ts";

/** Adds what it makes to `held`, and gives the results, which it does not own. */
type Work = (context: EagerContext, held: Tensor[]) => Promise<readonly Tensor[]>;

async function runOn(
  devices: DeviceSet,
  target: LogicalDevice,
  inputs: readonly Computed[],
  runContext: RunContext,
  work: Work,
): Promise<Outcome> {
  const placer = new Placer(devices, runContext.caller, target);
  const context = createEager(devices, { ...runContext, placer });
  const held: Tensor[] = inputs.map((input) => context.alias(input, target.name));
  let results: Tensor[];
  try {
    results = (await work(context, held)).map((result) => result.retain());
  } finally {
    releaseAll(held);
    await context.flush();
  }
  const outputs = results.map((result) => retained(result as Tensor & Computed));
  releaseAll(results);
  return { outputs, faults: context.faults.takeAll() };
}

/** Otherwise its sizes differ between the components of a parallel device, or depend on values. */
const isSettled = ({ inputs, outputs }: Signature): boolean =>
  inputs.every(({ shape }) => isKnown(shape)) && outputs.every(({ shape }) => isKnown(shape));

export function runGraph(
  devices: DeviceSet,
  target: LogicalDevice,
  graph: Graph,
  inputs: readonly Computed[],
  runContext: RunContext,
): Promise<Outcome> {
  return runOn(devices, target, inputs, runContext, async (context, edges) => {
    for (const { signature, inputs: taken, origin } of graph.nodes) {
      const { op, attrs, defaultFloat } = signature;
      const operands = taken.map((edge) => edges[edge]);
      context.defaultFloat = defaultFloat;
      const outputs = isSettled(signature)
        ? context.execute(signature, operands, origin)
        : await interpreterOf(context, context, origin).run(findOp(op), operands, attrs);
      edges.push(...outputs);
    }
    return graph.outputs.map((edge) => edges[edge]);
  });
}

/** The results, which the caller owns, or else the first fault. */
export function resultsOf({ outputs, faults: [fault] }: Outcome): Computed[] {
  if (!fault) return outputs as Computed[];
  releaseValues(outputs);
  throw fault;
}

/** Runs op functions on the host. */
export async function compute(
  devices: DeviceSet,
  inputs: readonly Computed[],
  runContext: RunContext,
  body: (inputs: Tensor[]) => Tensor[],
): Promise<Computed[]> {
  const work: Work = async (context, held) => {
    const results = runIn(context, undefined, () => body([...held]));
    held.push(...results);
    return results;
  };
  return resultsOf(await runOn(devices, devices.host, inputs, runContext, work));
}
