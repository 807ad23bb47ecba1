/** Planning one graph, which is the same work on the event loop and in a worker. */

import { makePlan } from "../../compiler/bind.ts";
import { lower } from "../../compiler/lower.ts";
import type { Plan } from "../../compiler/plan.ts";
import { makeProgram, type Program, type ProgramRequest } from "../../compiler/program.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { KnownSpec } from "../../core/spec.ts";
import { claimsOf } from "../../devices/claims.ts";
import type { Optimizer } from "../../graph/optimizer.ts";
import type { Evaluator } from "../../graph/properties.ts";
import type { Graph } from "../../ir/graph.ts";

export interface Job extends ProgramRequest {
  readonly deviceType: string;
  /** If false, every composed op runs as its composition. */
  readonly claiming: boolean;
}

/** Runs a plan that has no parameters on the host, and gives the bytes of each output. */
export type RunOnHost = (plan: Plan) => Promise<Uint8Array[]>;

export function evaluatorFor(run: RunOnHost, claiming = true): Evaluator {
  return async (graph) => {
    const claims = claiming ? claimsOf("CPU") : {};
    const outputs = await run(makePlan(lower(graph, { claims }), { fuse: false }));
    const specs = graph.outputSpecs() as KnownSpec[];
    return specs.map(({ dtype, shape }, at) => new HostTensor(dtype, shape, outputs[at]));
  };
}

export function runJob(
  graph: Graph,
  job: Job,
  optimizer: Optimizer,
  run: RunOnHost,
): Promise<Program> {
  const { deviceType, claiming } = job;
  return makeProgram(
    job,
    (dims) => optimizer.optimize(graph, deviceType, evaluatorFor(run, claiming), dims),
    claiming ? claimsOf(deviceType) : {},
  );
}
