/** Opens the devices, caches and plugins that the settings ask for, and builds the app on them. */

import type { FastifyBaseLogger } from "fastify";
import { destination, pino } from "pino";
import { backendsBeside } from "../devices/backends.ts";
import { CpuDevice } from "../devices/cpu/device.ts";
import { ProgramStore } from "../runtime/planning/program-store.ts";
import { WorkerPool } from "../runtime/planning/worker-pool.ts";
import { type AppOptions, buildApp } from "./app.ts";
import { Plugins } from "./plugins/plugins.ts";
import type { App } from "./routes/schemas.ts";
import type { Settings } from "./settings.ts";

export function loggerFor({ logLevel }: Settings): FastifyBaseLogger {
  // A log on a full disk loses its lines, and stops nothing.
  const stream = destination({ dest: process.stderr.fd, maxLength: 1 << 20 }).on("error", () => {});
  // Node attaches a request that it cannot parse to the error, headers and all.
  return pino({ level: logLevel, redact: ["err.rawPacket"] }, stream);
}

export async function openServer(
  settings: Settings,
  options: AppOptions,
): Promise<App & { moveCaches(folder: string): void }> {
  const { threads, cacheDir } = settings;
  const device = await CpuDevice.open({ threads, cacheDirectory: cacheDir });
  if (device.disk.problem)
    options.logger?.warn(`kernels will not outlast this process: ${device.disk.problem}`);
  const store = new ProgramStore(cacheDir);
  const app = await buildApp(device, {
    ...settings,
    planning: { workers: new WorkerPool(), store },
    backends: backendsBeside(device, settings),
    plugins: await Plugins.load(settings.plugin ?? []),
    ...options,
  });
  return Object.assign(app, {
    /** For a worker, whose kernels no other tenant may run, and whose plans no other may read. */
    moveCaches(folder: string) {
      device.disk.moveTo(folder, { readsEarlier: true });
      store.disk.moveTo(folder);
      app.parts.roots.cacheDirectory = folder;
    },
  });
}
