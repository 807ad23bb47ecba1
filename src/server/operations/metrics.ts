/** Prometheus metrics. Requests only add to plain numbers, which a scrape then gathers. */

import { AggregatorRegistry, Counter, Gauge, Histogram, Registry } from "prom-client";
import { Transfer } from "../../cluster/mpi/transfer.ts";
import type { StatusCode } from "../../core/status.ts";
import type { Sessions } from "../session/sessions.ts";
import type { Tenant, Tenants } from "../tenants/tenant.ts";
import { FunctionMetrics } from "./function-metrics.ts";

export const metricsType = Registry.PROMETHEUS_CONTENT_TYPE;

/** One process's metrics as plain data, or the sum of several's. */
export type Samples = Awaited<ReturnType<Registry["getMetricsAsJSON"]>>;

export const summed = (all: readonly Samples[]): Promise<Samples> =>
  AggregatorRegistry.aggregate([...all]).getMetricsAsJSON();

/** Given a tenant, it leaves out the series of the others. */
export function render(samples: Samples, tenant?: string): Promise<string> {
  const seen = samples.map((metric) => ({
    ...metric,
    values: metric.values.filter(
      ({ labels }) => tenant === undefined || (labels.tenant ?? tenant) === tenant,
    ),
  }));
  return AggregatorRegistry.aggregate([seen]).metrics();
}

/** The figures of one scrape. A name that ends in `_total` is a counter's. */
class Scrape extends Registry {
  metric(name: string, help: string, labelNames: string[] = []): Counter | Gauge {
    const aggregator = name.includes("limit") ? "max" : "sum";
    const Kind = name.endsWith("_total") ? Counter : Gauge;
    return new Kind({ name, help, labelNames, aggregator, registers: [this] });
  }

  single(name: string, help: string, value: number): void {
    this.metric(`tensorwire_${name}`, help).inc(value);
  }
}

/** What every process counts. */
class ProcessMetrics {
  private readonly errors = new Counter({
    name: "tensorwire_request_errors_total",
    help: "Requests that were answered with an error.",
    labelNames: ["code"],
    registers: [],
  });

  noteError(code: StatusCode): void {
    this.errors.inc({ code });
  }

  protected scrape(memoryLimit: number): Scrape {
    const scrape = new Scrape();
    const { user, system } = process.cpuUsage();
    scrape.registerMetric(this.errors);
    scrape.single("memory_limit_bytes", "The --memory-limit.", memoryLimit);
    scrape
      .metric("process_cpu_seconds_total", "User and system CPU time.")
      .inc((user + system) / 1e6);
    scrape
      .metric("process_resident_memory_bytes", "Resident memory.")
      .inc(process.memoryUsage.rss());
    return scrape;
  }
}

export class FrontMetrics extends ProcessMetrics {
  /** What the workers that have ended counted, so that no total falls. */
  private ended: Promise<Samples> = Promise.resolve([]);
  private crashes = 0;

  noteEnd(samples: Samples, hasCrashed: boolean): void {
    // The series of functions have no bound on their number, so they end with their worker.
    const lasting = samples.filter(({ name }) => /_total$|^tensorwire_batch_seconds$/.test(name));
    this.ended = this.ended.then((earlier) => summed([earlier, lasting]));
    this.crashes += Number(hasCrashed);
  }

  async samples(workers: number, memoryLimit: number): Promise<Samples> {
    const scrape = this.scrape(memoryLimit);
    scrape.single("workers", "Tenants that have a process.", workers);
    scrape.single("worker_crashes_total", "Workers that crashed or were killed.", this.crashes);
    for (const [name, help] of [memoryMetric, progressMetric]) scrape.single(name, help, 0);
    return summed(await Promise.all([scrape.getMetricsAsJSON(), this.ended]));
  }
}

const memoryMetric = ["memory_bytes", "Tensor memory of all tenants."] as const;
const progressMetric = ["requests_in_progress", "Requests that compute or wait."] as const;

/** A histogram is slow on cold caches, so it takes the times in bulk. */
const timesHeld = 512;

export class Metrics extends ProcessMetrics {
  readonly functions = new FunctionMetrics();
  private readonly times: number[] = [];
  private readonly batches = new Histogram({
    name: "tensorwire_batch_seconds",
    help: "Time to answer a batch, waits included.",
    buckets: [0.0001, 0.001, 0.01, 0.1, 1, 10, 100],
    registers: [],
  });

  noteBatch(milliseconds: number): void {
    if (this.times.push(milliseconds) >= timesHeld) this.observeTimes();
  }

  samples({ activity, devices, expired }: Sessions, tenants: Tenants): Promise<Samples> {
    const scrape = this.scrape(tenants.limits.memoryLimit);
    this.observeTimes();
    for (const each of [this.batches, ...this.functions.histograms.values()])
      scrape.registerMetric(each);
    const perTenant = (name: string, help: string, value: (tenant: Tenant) => number) => {
      const made = scrape.metric(`tensorwire_${name}`, help, ["tenant"]);
      for (const tenant of tenants.all()) made.labels(tenant.name).inc(value(tenant));
    };
    perTenant("requests_total", "Requests.", (tenant) => tenant.requestsSeen);
    perTenant("sessions", "Open sessions.", (tenant) => tenant.sessions.used);
    perTenant("handles", "What counts towards --max-handles.", (tenant) => tenant.handles.used);
    perTenant("tenant_memory_bytes", "Tensor memory in use.", (tenant) => tenant.memory.used);
    const busySeconds = performance.eventLoopUtilization().active / 1e3;
    scrape.single(...memoryMetric, tenants.memory.used);
    scrape.single(...progressMetric, activity.inProgress);
    scrape.single("sessions_expired_total", "Leases that ran out.", expired);
    scrape.single("kernels_compiled_total", "Kernels compiled.", devices.kernelsCompiled);
    scrape.single("plans_made_total", "Graphs that no earlier plan served.", devices.plansMade);
    scrape.single("event_loop_busy_seconds_total", "Time that event loops were busy.", busySeconds);
    scrape.single(
      "mpi_calls_total",
      "Buffers that collectives sent through MPI.",
      Transfer.buffers,
    );
    return scrape.getMetricsAsJSON();
  }

  private observeTimes(): void {
    for (const milliseconds of this.times.splice(0)) this.batches.observe(milliseconds / 1000);
  }
}
