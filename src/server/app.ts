/** Builds the HTTP app. Listening and signals are left to the command line. */

import swagger from "@fastify/swagger";
import type { FastifyReply } from "fastify";
import { distribute } from "../cluster/index.ts";
import type { Job } from "../cluster/job.ts";
import type { StatusError } from "../core/status.ts";
import { version } from "../core/version.ts";
import type { Backend } from "../devices/backend.ts";
import type { Device } from "../devices/device.ts";
import { Optimizer, type PassName } from "../graph/optimizer.ts";
import { DeviceSet } from "../runtime/device-set.ts";
import { createEager } from "../runtime/eager.ts";
import type { Fusion } from "../runtime/planning/compiled-graph.ts";
import { PlanCache, type PlanCacheOptions } from "../runtime/planning/plan-cache.ts";
import type { Caller } from "../runtime/run-context.ts";
import { StorageRoots } from "../storage/files/roots.ts";
import { functionsIn, storageOf } from "../storage/tenant-storage.ts";
import { referenceRoutes } from "./docs/reference.ts";
import { keepNewObjectsYoung } from "./heap.ts";
import { type HttpOptions, httpApp } from "./http.ts";
import { type Limits, limitsFrom } from "./limits.ts";
import { withNamedSchemas } from "./openapi.ts";
import { Activity } from "./operations/activity.ts";
import { Metrics } from "./operations/metrics.ts";
import { type Overview, overviewOf } from "./operations/overview.ts";
import { logFailure } from "./operations/request-log.ts";
import { PluginDevice } from "./plugins/custom-device.ts";
import type { Plugins } from "./plugins/plugins.ts";
import { fileRoutes } from "./routes/files.ts";
import { functionRoutes } from "./routes/functions.ts";
import { inferenceRoutes } from "./routes/inference.ts";
import { openAiRoutes } from "./routes/openai.ts";
import { operatorRoutes } from "./routes/operator.ts";
import { opRoutes } from "./routes/ops.ts";
import type { App } from "./routes/schemas.ts";
import { serviceRoutes } from "./routes/service.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { tensorByteRoutes } from "./routes/tensor-bytes.ts";
import { Calls } from "./serving/calls.ts";
import type { NamedModel } from "./serving/models.ts";
import { PublishedFunctions } from "./serving/published.ts";
import { SharedFunctions, type Shelf } from "./serving/shared.ts";
import { States } from "./serving/states.ts";
import { fixedSupply } from "./session/paging.ts";
import { type SessionDefaults, Sessions } from "./session/sessions.ts";
import { Restarts } from "./snapshot/restarts.ts";
import { type GateOptions, type Identify, identifier, installGate } from "./tenants/gate.ts";
import { Tenants } from "./tenants/tenant.ts";
import { Tokens } from "./tenants/tokens.ts";

declare module "fastify" {
  interface FastifyInstance {
    /** See `Service.drain`. */
    drain(seconds: number): Promise<boolean>;
    readonly parts: Parts;
  }
}

/** What lies behind the routes. */
export interface Parts {
  readonly sessions: Sessions;
  readonly tenants: Tenants;
  readonly roots: StorageRoots;
  readonly functions: PublishedFunctions;
  readonly overview: Overview;
  /** Given a folder, it also publishes each there, under its number. */
  provideModels(models: readonly NamedModel[], folder?: string): Promise<void>;
}

export interface AppOptions extends SessionDefaults, GateOptions, HttpOptions, Partial<Limits> {
  readonly backends?: readonly Backend[];
  /** The name of the default device. */
  readonly device?: string;
  readonly token?: string;
  /** In place of `token`. */
  readonly tokens?: Tokens;
  /** If set, each tenant has a folder of its own in each storage root. */
  readonly tokensFile?: string;
  readonly storage?: readonly string[];
  readonly model?: readonly NamedModel[];
  readonly cacheDir?: string;
  readonly storageCache?: number;
  readonly storageStaleness?: number;
  readonly planning?: Pick<PlanCacheOptions, "workers" | "store">;
  readonly fusion?: Fusion;
  readonly disablePass?: readonly PassName[];
  readonly plugins?: Plugins;
  /** The cluster that the server is a task of. */
  readonly job?: Job;
  /** These three are for a worker, which has them from its front. */
  readonly identify?: Identify;
  readonly shared?: Shelf;
  readonly sharedNames?: readonly string[];
}

export async function buildApp(device: Device, options: AppOptions = {}): Promise<App> {
  keepNewObjectsYoung();
  const metrics = new Metrics();
  const noteError = (reply: FastifyReply, error: StatusError) => {
    metrics.noteError(error.code);
    logFailure(reply, error);
  };
  const app = await httpApp(options, noteError);

  const plans = new PlanCache(device, {
    ...options.planning,
    fusion: options.fusion,
    optimizer: new Optimizer(options.disablePass, options.plugins?.passes),
    onFusionError: (err) => app.log.warn({ err }, "a graph stays on generic kernels"),
  });
  app.addHook("onClose", async () => options.plugins?.close());
  const limits = limitsFrom(options);
  const storage = {
    schemes: options.plugins?.schemes,
    cache: { mostBytes: options.storageCache, staleSeconds: options.storageStaleness },
    cacheDirectory: options.cacheDir,
  };
  const roots = new StorageRoots(options.storage ?? [], storage);
  const folderOf = (tenant: string) => (options.tokensFile === undefined ? null : tenant);
  const providedNames = new Set(options.sharedNames);
  const tenants = new Tenants(limits, (name, account) =>
    storageOf(roots, folderOf(name), account, providedNames),
  );
  const unbind = device.bound?.(() => tenants.memory.ceiling);
  app.addHook("onClose", async () => unbind?.());
  const activity = new Activity();
  const devices = new DeviceSet(plans, options.backends);
  for (const hooks of options.plugins?.devices ?? []) devices.add(new PluginDevice(hooks, devices));
  const { job } = options;
  const allowance = ({ tenant }: Caller) => tenants.named(tenant).allowance();
  const collectives = distribute(devices, job && { job, allowance });
  if (options.device !== undefined) devices.preferred = await devices.resolve(options.device);
  const sessions = new Sessions(devices, collectives, activity, limits, options, app.log);
  // MPI writes into buffers from threads of its own, so those must stay where they are.
  if (!job) tenants.memory.drawOn(fixedSupply(sessions, tenants.memory));
  const hasSessions = () => tenants.all().some((tenant) => tenant.sessions.used > 0);
  // A task's sessions have tensors and groups on other tasks, so a cluster resumes from checkpoints.
  const restarts = job ? undefined : new Restarts(sessions, app.log);
  sessions.archive = restarts;
  let drained: Promise<boolean> | undefined;
  app.decorate("drain", (seconds) => {
    drained ??= activity.drain(seconds, hasSessions).finally(() => restarts?.saveAll());
    return drained;
  });
  app.addHook("preClose", () => sessions.closeAll());

  const tokens = options.tokens ?? new Tokens(options.token);
  installGate(app, options.identify ?? identifier(tokens, options), tenants);

  await app.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: {
        title: "tensorwire",
        version,
        description: "A tensor runtime behind HTTP and msgpack.",
      },
      components: { securitySchemes: { bearer: { type: "http", scheme: "bearer" } } },
      security: [{ bearer: [] }, {}],
    },
    transformObject: (made) =>
      "openapiObject" in made ? withNamedSchemas(made.openapiObject) : {},
  });
  const overview = overviewOf(sessions, tenants, metrics);
  operatorRoutes(app, overview);
  serviceRoutes(app, devices);
  opRoutes(app, sessions);
  sessionRoutes(app, sessions, metrics, job?.world.size ?? 1);
  tensorByteRoutes(app, sessions);
  fileRoutes(app, sessions);
  const shared =
    options.shared ??
    new SharedFunctions((name) => (tokens.has(name) ? tenants.named(name).functions : undefined));
  const functions = new PublishedFunctions(sessions, shared, limits.maxGraphOps, providedNames);
  app.addHook("onClose", async () => functions.close());
  const provideModels: Parts["provideModels"] = async (models, folder) => {
    for (const [at, model] of models.entries()) {
      const { provideModel } = await import("./serving/models.ts");
      const copy = folder === undefined ? undefined : { store: functionsIn(folder), name: `${at}` };
      const eager = createEager(devices, { account: tenants.memory });
      await provideModel(functions, eager, model, storage, copy);
    }
  };
  await provideModels(options.model ?? []);
  app.decorate("parts", { sessions, tenants, roots, functions, overview, provideModels });
  const calls = new Calls(sessions, functions, metrics.functions);
  functionRoutes(app, functions, calls, new States(limits.maxSessions));
  openAiRoutes(app, functions, calls);
  await inferenceRoutes(app, functions, calls, noteError);
  await referenceRoutes(app);
  await app.ready();
  return app;
}
