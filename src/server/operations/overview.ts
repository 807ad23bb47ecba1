/** What an operator can see and do, in one process or over a front's workers. */

import { cores } from "../../core/cores.ts";
import type { Sessions } from "../session/sessions.ts";
import type { Tenants } from "../tenants/tenant.ts";
import type { Metrics, Samples } from "./metrics.ts";
import type { TenantStatus } from "./status.ts";

export interface Overview {
  readonly memoryLimit: number;
  requireReady(): void;
  tenants(): Promise<TenantStatus[]>;
  samples(): Promise<Samples>;
  /** False if there is none, or if it is not `owner`'s. With no owner, anyone's may be ended. */
  endSession(id: string, owner?: string): Promise<boolean>;
}

export function overviewOf(sessions: Sessions, tenants: Tenants, metrics: Metrics): Overview {
  const { threads } = sessions.devices.host.device.description.details;
  return {
    memoryLimit: tenants.limits.memoryLimit,
    requireReady: () => sessions.activity.requireReady(),
    samples: () => metrics.samples(sessions, tenants),
    endSession: (id, owner) => sessions.dismiss(id, owner),
    async tenants() {
      const { user, system } = process.cpuUsage();
      return tenants.all().map((tenant) => ({
        name: tenant.name,
        pid: process.pid,
        answers: true,
        threads: Math.min(Number(threads), cores.allowed),
        cpu_seconds: (user + system) / 1e6,
        resident: process.memoryUsage.rss(),
        memory: tenant.memory.used,
        calls: tenant.requests.used,
        sessions: sessions.of(tenant).map((lease) => lease.status()),
      }));
    },
  };
}
