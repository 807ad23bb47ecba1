/** Prometheus metrics. Requests only add to plain numbers, which a scrape then gathers. */

import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { Communicator } from "../../cluster/mpi/communicator.ts";
import type { StatusCode } from "../../core/status.ts";
import type { Sessions } from "../session/sessions.ts";
import { defaultTenant, type Tenant, type Tenants } from "../tenants/tenant.ts";
import { FunctionMetrics } from "./function-metrics.ts";

export const metricsType = Registry.PROMETHEUS_CONTENT_TYPE;

/** A histogram is slow on cold caches, so it takes the times in bulk. */
const timesHeld = 512;

export class Metrics {
  readonly functions = new FunctionMetrics();
  private readonly times: number[] = [];
  private readonly batches = new Histogram({
    name: "tensorwire_batch_seconds",
    help: "Time to answer a batch, waits included.",
    buckets: [0.0001, 0.001, 0.01, 0.1, 1, 10, 100],
    registers: [],
  });
  private readonly errors = new Counter({
    name: "tensorwire_request_errors_total",
    help: "Requests that were answered with an error.",
    labelNames: ["code"],
    registers: [],
  });

  constructor(
    private readonly sessions: Sessions,
    private readonly tenants: Tenants,
  ) {}

  noteBatch(milliseconds: number): void {
    if (this.times.push(milliseconds) >= timesHeld) this.observeTimes();
  }

  noteError(code: StatusCode): void {
    this.errors.inc({ code });
  }

  /** The default tenant is the operator's, and sees every tenant. The others see themselves. */
  render(reader: Tenant): Promise<string> {
    const { sessions, tenants } = this;
    const registry = new Registry();
    this.observeTimes();
    registry.registerMetric(this.batches);
    registry.registerMetric(this.errors);
    for (const each of this.functions.seenBy(reader)) registry.registerMetric(each);
    const metric = (name: string, help: string, labelNames: string[]) => {
      const settings = { name, help, labelNames, registers: [registry] };
      return name.endsWith("_total") ? new Counter(settings) : new Gauge(settings);
    };
    const single = (name: string, help: string, value: number) => metric(name, help, []).inc(value);
    const perTenant = (name: string, help: string, value: (tenant: Tenant) => number) => {
      const made = metric(`tensorwire_${name}`, help, ["tenant"]);
      for (const tenant of reader.name === defaultTenant ? tenants.all() : [reader])
        made.labels(tenant.name).inc(value(tenant));
    };

    perTenant("requests_total", "Requests.", (tenant) => tenant.requestsSeen);
    perTenant("sessions", "Open sessions.", (tenant) => tenant.sessions.used);
    perTenant("handles", "What counts towards --max-handles.", (tenant) => tenant.handles.used);
    perTenant("tenant_memory_bytes", "Tensor memory in use.", (tenant) => tenant.memory.used);
    const { user, system } = process.cpuUsage();
    const busyMs = performance.eventLoopUtilization().active;
    single("tensorwire_memory_bytes", "Tensor memory of all tenants.", tenants.memory.used);
    single("tensorwire_memory_limit_bytes", "The --memory-limit.", tenants.limits.memoryLimit);
    single(
      "tensorwire_requests_in_progress",
      "Requests that compute or wait.",
      sessions.activity.inProgress,
    );
    single("tensorwire_sessions_expired_total", "Leases that ran out.", sessions.expired);
    single(
      "tensorwire_kernels_compiled_total",
      "Kernels compiled.",
      sessions.devices.kernelsCompiled,
    );
    single(
      "tensorwire_plans_made_total",
      "Graphs that no earlier plan served.",
      sessions.devices.plansMade,
    );
    single(
      "tensorwire_event_loop_busy_seconds_total",
      "Time that the event loop was busy.",
      busyMs / 1e3,
    );
    single("tensorwire_mpi_calls_total", "MPI calls that carried tensors.", Communicator.calls);
    single("process_cpu_seconds_total", "User and system CPU time.", (user + system) / 1e6);
    single("process_resident_memory_bytes", "Resident memory.", process.memoryUsage.rss());
    return registry.metrics();
  }

  private observeTimes(): void {
    for (const milliseconds of this.times.splice(0)) this.batches.observe(milliseconds / 1000);
  }
}
