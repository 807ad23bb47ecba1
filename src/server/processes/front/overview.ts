/** The operator's view, gathered from the workers. */

import { restarting } from "../../operations/activity.ts";
import { type FrontMetrics, type Samples, summed } from "../../operations/metrics.ts";
import type { Overview } from "../../operations/overview.ts";
import type { TenantStatus } from "../../operations/status.ts";
import type { WorkerProcess } from "./worker-process.ts";
import { guest, type Workers } from "./workers.ts";

/** A worker that is parsing a large body must not hold up the operator. */
const patienceMs = 1000;

function unheardOf({ tenant, pid }: WorkerProcess): TenantStatus {
  const counts = { threads: 0, cpu_seconds: 0, resident: 0, memory: 0, calls: 0 };
  return { name: tenant as string, pid, answers: false, ...counts, sessions: [] };
}

export function overviewOfWorkers(
  workers: Workers,
  metrics: FrontMetrics,
  memoryLimit: number,
): Overview {
  const tenants = () => workers.all().filter(({ tenant }) => tenant !== guest);
  return {
    memoryLimit,

    requireReady() {
      if (workers.isDraining) throw restarting();
    },

    tenants: () =>
      Promise.all(
        tenants().map(async (worker) => {
          const fresh = await worker.within(patienceMs, () => worker.link.call("status"));
          worker.status = fresh ?? worker.status;
          const { name, pid, ...unknown } = unheardOf(worker);
          return { ...unknown, ...worker.status[0], name, pid, answers: fresh !== undefined };
        }),
      ),

    async samples(): Promise<Samples> {
      const asking = tenants().map(async (worker) => {
        const fresh = await worker.within(patienceMs, () => worker.link.call("samples"));
        worker.samples = fresh ?? worker.samples;
      });
      await Promise.all(asking);
      const live = tenants().map(({ samples }) => samples);
      return summed([await metrics.samples(live.length, memoryLimit), ...live]);
    },

    async endSession(id, owner) {
      const asked = tenants().filter(({ tenant }) => tenant === (owner ?? tenant));
      const answers = asked.map(async ({ link, whenServing }) => {
        await whenServing;
        if (!(await link.call("endSession", id))) throw new Error("it is not this worker's");
      });
      return Promise.any(answers).then(
        () => true,
        () => false,
      );
    },
  };
}
