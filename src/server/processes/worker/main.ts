/** A worker process. It warms up as a spare, and then serves one tenant until that is idle. */

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cores } from "../../../core/cores.ts";
import { StatusError } from "../../../core/status.ts";
import { scratchFolders } from "../../../devices/disk-cache.ts";
import { loggerFor, openServer } from "../../open.ts";
import { unauthenticated } from "../../tenants/admission.ts";
import { isOpen } from "../../tenants/gate.ts";
import { confine, landlockVersion, since } from "../confinement/landlock.ts";
import { Link } from "../link.ts";
import { type Assignment, claims, type FrontCalls, type WorkerCalls } from "../messages.ts";
import { dieWithParent, execAgain, hideMemory } from "../system.ts";
import { Connections } from "./connections.ts";
import { MemoryLease } from "./memory-lease.ts";
import { remoteShelf } from "./remote-shelf.ts";

const ipcDescriptor = 3;

/** An old Landlock binds only the calling thread, so the process starts again from that one. */
function confineAllThreads({ reach }: Assignment, version: number): void {
  if (version < since.files || process.env.TENSORWIRE_CONFINED) return;
  confine(reach, version);
  if (version >= since.allThreads) return;
  const channel = {
    NODE_CHANNEL_FD: `${ipcDescriptor}`,
    NODE_CHANNEL_SERIALIZATION_MODE: "advanced",
  };
  const env = { ...process.env, ...channel, TENSORWIRE_CONFINED: "1" };
  execAgain(env, [ipcDescriptor, claims.descriptor]);
}

/** Compilers and drivers write there. */
function useOwnFolders({ cacheDir, scratch }: Assignment): void {
  scratchFolders.splice(0, Infinity, ...scratch);
  Object.assign(process.env, {
    TMPDIR: scratch[0] ?? cacheDir,
    XDG_CACHE_HOME: cacheDir,
    CCACHE_DIR: join(cacheDir, "ccache"),
    CUDA_CACHE_PATH: join(cacheDir, "cuda"),
  });
}

async function work(front: Link<WorkerCalls, FrontCalls>, calls: WorkerCalls): Promise<void> {
  const settings = await front.call("settings");
  let tenant = "";
  const app = await openServer(
    { ...settings, model: undefined },
    {
      logger: loggerFor(settings),
      // A request with any other token never gets this far.
      identify(request) {
        if (request.headers.authorization) return tenant;
        if (!isOpen(request)) throw unauthenticated();
        return undefined;
      },
      shared: remoteShelf(front),
      sharedNames: settings.model?.map(({ name }) => name),
    },
  );
  const { sessions, tenants, overview } = app.parts;
  calls.storeModels = (folder) => app.parts.provideModels(settings.model ?? [], folder);

  const assignment = await front.call("assignment", sessions.ids.boot);
  confineAllThreads(assignment, Math.min(landlockVersion(), settings.landlock ?? Infinity));
  tenant = assignment.tenant;
  useOwnFolders(assignment);
  app.moveCaches(assignment.cacheDir);
  sessions.ids.inherit(assignment.past, tenant);
  sessions.onRestored = (id) => front.tell("restored", id);
  const own = tenants.named(tenant);
  own.functions.onChange = () => front.tell("functionsChanged");
  const memory = new MemoryLease(app.parts);
  const connections = new Connections(app, front, assignment.digests);
  cores.on("demand", (isWanted) => front.tell("demand", isWanted));

  const stop = () => void app.close().then(() => process.exit(0));
  Object.assign(calls, {
    connection: (arrival, socket) => connections.take(arrival, socket),
    digests: (digests) => connections.admit(digests),
    allow: (count) => cores.allow(count),
    relieve: (bytes, share) => memory.relieve(bytes, share),
    ping() {},
    status: () => overview.tenants(),
    samples: () => overview.samples(),
    endSession: (id) => overview.endSession(id),
    drain: (seconds) => app.drain(seconds),
  } satisfies Partial<WorkerCalls>);
  process.removeAllListeners("disconnect").once("disconnect", stop);
  // Its sessions then go on in a new worker.
  process.on("SIGTERM", () => void app.drain(settings.drainTimeout).then(stop));
  setInterval(async () => {
    const samples = connections.quietSeconds >= settings.workerIdle && (await overview.samples());
    if (samples && own.holdsNothing && connections.closeIfQuiet(settings.workerIdle))
      front.tell("idle", connections.taken, sessions.ids.past(), samples);
  }, 1000);
  front.tell("serving");
}

process.title = "tensorwire worker";
// If the machine runs out of memory, a worker should go, and not the front.
await writeFile("/proc/self/oom_score_adj", "1000").catch(() => {});
dieWithParent();
hideMemory();
process.once("disconnect", () => process.exit(0));
const calls = {} as WorkerCalls;
const front = new Link<WorkerCalls, FrontCalls>(process, calls);
await work(front, calls).catch(async (error) => {
  if (!(error instanceof StatusError)) throw error;
  // The failure may be that the front has gone.
  await front.call("failed", error.code, error.message).catch(() => process.exit(0));
  process.exit(1);
});
