/** The package's entry point: the TypeScript client, and a runtime for it in this process. */

import { pathToFileURL } from "node:url";
import type { Session as ClientSession } from "#client/node";
import { optionsOf } from "#client/options";
import { openSession } from "#client/session";
import { parseByteSize } from "../core/byte-size.ts";
import { attributed } from "../core/status.ts";
import { CpuDevice } from "../devices/cpu/device.ts";
import * as attr from "../ops/attrs.ts";
import { StorageRoots } from "../storage/files/roots.ts";
import { storageOf } from "../storage/tenant-storage.ts";
import "../ops/index.ts";
import { distribute } from "../cluster/index.ts";
import { backendsBeside } from "../devices/backends.ts";
import { defaultCacheDirectory } from "../devices/disk-cache.ts";
import { DeviceSet } from "../runtime/device-set.ts";
import { createEager } from "../runtime/eager.ts";
import { defaultMemoryLimit, MemoryAccount } from "../runtime/memory-account.ts";
import { PlanCache } from "../runtime/planning/plan-cache.ts";
import { ProgramStore } from "../runtime/planning/program-store.ts";
import { WorkerPool } from "../runtime/planning/worker-pool.ts";
import { Session } from "../server/session/session.ts";
import { SessionState } from "../server/session/state.ts";
import { LocalLink, withClientErrors } from "./local-link.ts";

export * from "#client/node";

export interface EmbedOptions {
  /** The dtype of plain numbers; float32 by default. */
  readonly defaultFloat?: "float32" | "float64";
  /** The session's tensor memory, in bytes or as `512M`; 3/4 of the machine's by default. */
  readonly memoryLimit?: number | string;
  /** Threads for kernels; one for each core by default. A process's first session sets it. */
  readonly threads?: number;
  /** Where compiled kernels are kept. A process's first session sets it. */
  readonly cacheDir?: string;
}

/** Sessions share compiled kernels and plans, as they do in a server. */
let shared: Promise<DeviceSet> | undefined;

function devicesFor({ threads, cacheDir }: EmbedOptions): Promise<DeviceSet> {
  if (threads !== undefined) attributed("threads", () => attr.positive().parse(threads));
  shared ??= CpuDevice.open({ threads, cacheDirectory: cacheDir }).then(
    (device) => {
      const store = new ProgramStore(cacheDir ?? defaultCacheDirectory());
      const plans = new PlanCache(device, { workers: new WorkerPool(), store });
      const devices = new DeviceSet(plans, backendsBeside(device));
      distribute(devices);
      return devices;
    },
    (error) => {
      // The next call may have a compiler, or better options.
      shared = undefined;
      throw error;
    },
  );
  return shared;
}

/** As `connect`, but the work runs in this process, with no server and no socket. */
export async function embed(options: EmbedOptions = {}): Promise<ClientSession> {
  optionsOf("embed", options, ["defaultFloat", "memoryLimit", "threads", "cacheDir"]);
  return withClientErrors(async () => {
    const { defaultFloat = "float32", memoryLimit = defaultMemoryLimit() } = options;
    attributed("defaultFloat", () => attr.choice(["float32", "float64"], "").parse(defaultFloat));
    const limit = attributed("memoryLimit", () => parseByteSize(`${memoryLimit}`));
    const devices = await devicesFor(options);
    const account = new MemoryAccount("the session's memoryLimit", limit);
    const eager = createEager(devices, { defaultFloat, account });
    const warn = (error: unknown) => process.emitWarning(error as Error);
    const storage = storageOf(new StorageRoots([pathToFileURL(".").href]), null, eager.account);
    const session = new Session(new SessionState(eager, storage), warn);
    return openSession(
      new LocalLink(
        session,
        devices.host.device.bound?.(() => limit),
      ),
      defaultFloat,
    );
  });
}
