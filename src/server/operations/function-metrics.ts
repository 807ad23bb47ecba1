/** Each published function's latency, queue time and batch size, by the tenant that called it. */

import { LRUCache } from "lru-cache";
import { Histogram } from "prom-client";
import type { Tenant } from "../tenants/tenant.ts";

const seconds = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100];

const measures = {
  seconds: ["Time to answer a call of a published function, waits included.", seconds],
  queue_seconds: ["Time that a call or a text waited for its batch to start.", seconds],
  batch_size: ["Calls or texts that ran together.", [1, 2, 4, 8, 16, 32, 64]],
} as const;

export type Measure = keyof typeof measures;

/** Names come and go, and each has three dozen series. */
const mostSeries = 1024;

type Labels = Record<"tenant" | "function", string>;

export class FunctionMetrics {
  readonly histograms = new Map(
    Object.entries(measures).map(([measure, [help, buckets]]) => [
      measure,
      new Histogram({
        name: `tensorwire_function_${measure}`,
        help,
        buckets: [...buckets],
        labelNames: ["tenant", "function"],
        registers: [],
      }),
    ]),
  );
  private readonly recent = new LRUCache<string, Labels>({
    max: mostSeries,
    dispose: (labels) => {
      for (const histogram of this.histograms.values()) histogram.remove(labels);
    },
  });

  observe({ name: tenant }: Tenant, name: string, measure: Measure, value: number): void {
    const labels = { tenant, function: name };
    const key = `${labels.tenant} ${labels.function}`;
    if (!this.recent.get(key)) this.recent.set(key, labels);
    this.histograms.get(measure)?.observe(labels, value);
  }
}
