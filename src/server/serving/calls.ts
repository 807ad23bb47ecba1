/** Admits a request to a published function, under its tenant's limits, and times it. */

import type { FastifyReply } from "fastify";
import type { FunctionMetrics } from "../operations/function-metrics.ts";
import type { Sessions } from "../session/sessions.ts";
import type { Call } from "./batcher.ts";
import type { Published } from "./function.ts";
import type { PublishedFunctions } from "./published.ts";

export class Calls {
  constructor(
    private readonly sessions: Sessions,
    private readonly functions: PublishedFunctions,
    private readonly metrics: FunctionMetrics,
  ) {}

  /** The work stops if `reply` is cut off. */
  answer<T>(
    { request: { tenant }, raw }: FastifyReply,
    name: string,
    version: number | undefined,
    work: (found: Published, call: Call) => Promise<T>,
  ): Promise<T> {
    const { sessions, functions, metrics } = this;
    const start = performance.now();
    return sessions.once(tenant, raw, "float32", (context) => {
      const call: Call = {
        tenant,
        context,
        signal: context.signal,
        newContext: () => sessions.newContext(tenant, "float32"),
        observe: (measure, value) => metrics.observe(tenant, name, measure, value),
      };
      return functions.using(tenant, name, version, (found) =>
        work(found, call).finally(() => call.observe("seconds", (performance.now() - start) / 1e3)),
      );
    });
  }
}
