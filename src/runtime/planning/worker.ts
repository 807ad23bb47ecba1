/** The entry point of a thread that plans. It takes one job at a time. */

import { once } from "node:events";
import { type MessagePort, parentPort } from "node:worker_threads";
import "../../transforms/index.ts";
import type { Plan } from "../../compiler/plan.ts";
import type { Program } from "../../compiler/program.ts";
import { asStatus, type Reason, type StatusCode } from "../../core/status.ts";
import { Optimizer, type PassName } from "../../graph/optimizer.ts";
import { type PackedGraph, unpack } from "../../graph/packing.ts";
import { type Job, runJob } from "./job.ts";

export interface Task {
  readonly graph: PackedGraph;
  readonly job: Job;
  readonly disabled: readonly PassName[];
}

/** The first is a request, which is answered with the bytes of the plan's outputs. */
export type Reply =
  | { readonly evaluate: Plan }
  | { readonly program: Program }
  | { readonly error: readonly [StatusCode, message: string, Reason | undefined] };

const port = parentPort as MessagePort;
const send = (reply: Reply): void => port.postMessage(reply);
const receive = async <T>(): Promise<T> => (await once(port, "message"))[0];

function evaluate(plan: Plan): Promise<Uint8Array[]> {
  send({ evaluate: plan });
  return receive();
}

for (;;) {
  const { graph, job, disabled } = await receive<Task>();
  try {
    send({ program: await runJob(unpack(graph), job, new Optimizer(disabled), evaluate) });
  } catch (thrown) {
    const { code, message, reason } = asStatus(thrown);
    send({ error: [code, message, reason] });
  }
}
