/** Builds the HTTP app. Listening and signals are left to the command line. */

import swagger from "@fastify/swagger";
import type { TypeBoxTypeProvider } from "@fastify/type-provider-typebox";
import fastify, {
  type FastifyBaseLogger,
  type FastifyError,
  type FastifyReply,
  type FastifySchemaValidationError,
  LogController,
} from "fastify";
import { distribute } from "../cluster/index.ts";
import type { Job } from "../cluster/job.ts";
import { invalid, quote, StatusError } from "../core/status.ts";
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
import { storageOf } from "../storage/tenant-storage.ts";
import { allowOrigins } from "./cors.ts";
import { referenceRoutes } from "./docs/reference.ts";
import { keepNewObjectsYoung } from "./heap.ts";
import { type Limits, limitsFrom, mostBodyBytes } from "./limits.ts";
import { withNamedSchemas } from "./openapi.ts";
import { Activity } from "./operations/activity.ts";
import { Metrics } from "./operations/metrics.ts";
import { logFailure, logRequests } from "./operations/request-log.ts";
import { PluginDevice } from "./plugins/custom-device.ts";
import type { Plugins } from "./plugins/plugins.ts";
import { fileRoutes } from "./routes/files.ts";
import { functionRoutes } from "./routes/functions.ts";
import { inferenceRoutes } from "./routes/inference.ts";
import { openAiRoutes } from "./routes/openai.ts";
import { opRoutes } from "./routes/ops.ts";
import type { App } from "./routes/schemas.ts";
import { serviceRoutes } from "./routes/service.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { tensorByteRoutes } from "./routes/tensor-bytes.ts";
import { Calls } from "./serving/calls.ts";
import type { NamedModel } from "./serving/models.ts";
import { PublishedFunctions } from "./serving/published.ts";
import { States } from "./serving/states.ts";
import { type SessionDefaults, Sessions } from "./session/sessions.ts";
import { type GateOptions, installGate } from "./tenants/gate.ts";
import { Tenants } from "./tenants/tenant.ts";
import { Tokens } from "./tenants/tokens.ts";
import { replyWithError } from "./wire/errors.ts";
import { acceptFormats } from "./wire/formats.ts";

declare module "fastify" {
  interface FastifyInstance {
    /** See `Activity.drain`. */
    drain(seconds: number): Promise<boolean>;
    /** See `PublishedFunctions.provide`. */
    readonly functions: PublishedFunctions;
  }
}

export interface Certificate {
  readonly cert: Buffer;
  readonly key: Buffer;
}

export interface AppOptions extends SessionDefaults, GateOptions, Partial<Limits> {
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
  readonly certificate?: Certificate;
  readonly planning?: Pick<PlanCacheOptions, "workers" | "store">;
  readonly fusion?: Fusion;
  readonly disablePass?: readonly PassName[];
  readonly plugins?: Plugins;
  /** The cluster that the server is a task of. */
  readonly job?: Job;
  readonly logger?: FastifyBaseLogger;
}

/** Probes find a client whose machine has vanished, so that its wait does not hold its lease. */
const socketOptions = { keepAlive: true, keepAliveInitialDelay: 60_000 };

function describeViolation([violation]: FastifySchemaValidationError[], part: string): StatusError {
  const { instancePath, message, params } = violation;
  const subject = instancePath.slice(1).replaceAll("/", ".") || `the ${part}`;
  if (params.additionalProperty)
    return invalid(`${subject} has an unknown field ${quote(params.additionalProperty)}`);
  const choices = Array.isArray(params.allowedValues) ? `: ${params.allowedValues.join(", ")}` : "";
  return invalid(`${subject} ${message}${choices}`);
}

export async function buildApp(device: Device, options: AppOptions = {}): Promise<App> {
  keepNewObjectsYoung();
  const app: App = fastify({
    loggerInstance: options.logger,
    // A training loop makes thousands of requests a second.
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: mostBodyBytes,
    http: socketOptions,
    ...(options.certificate && { https: { ...socketOptions, ...options.certificate } }),
    forceCloseConnections: true,
    ajv: { customOptions: { coerceTypes: false, removeAdditional: false, allowUnionTypes: true } },
    schemaErrorFormatter: describeViolation,
    frameworkErrors: (error, request, reply) => void replyWithError(error, request, reply),
  }).withTypeProvider<TypeBoxTypeProvider>();

  const plans = new PlanCache(device, {
    ...options.planning,
    fusion: options.fusion,
    optimizer: new Optimizer(options.disablePass, options.plugins?.passes),
    onFusionError: (err) => app.log.warn({ err }, "a graph stays on generic kernels"),
  });
  app.addHook("onClose", async () => options.plugins?.close());
  const limits = limitsFrom(options);
  const unbind = device.bound?.(limits.memoryLimit);
  app.addHook("onClose", async () => unbind?.());
  const storage = {
    schemes: options.plugins?.schemes,
    cache: { mostBytes: options.storageCache, staleSeconds: options.storageStaleness },
    cacheDirectory: options.cacheDir,
  };
  const roots = new StorageRoots(options.storage ?? [], storage);
  const folderOf = (tenant: string) => (options.tokensFile === undefined ? null : tenant);
  const providedNames = new Set<string>();
  const tenants = new Tenants(limits, (name, account) =>
    storageOf(roots, folderOf(name), account, providedNames),
  );
  const activity = new Activity();
  const devices = new DeviceSet(plans, options.backends);
  for (const hooks of options.plugins?.devices ?? []) devices.add(new PluginDevice(hooks, devices));
  const { job } = options;
  const allowance = ({ tenant }: Caller) => tenants.named(tenant).allowance();
  const collectives = distribute(devices, job && { job, allowance });
  if (options.device !== undefined) devices.preferred = await devices.resolve(options.device);
  const sessions = new Sessions(devices, collectives, activity, limits, options, app.log);
  const metrics = new Metrics(sessions, tenants);
  const hasSessions = () => tenants.all().some((tenant) => tenant.sessions.used > 0);
  app.decorate("drain", (seconds) => activity.drain(seconds, hasSessions));
  app.addHook("preClose", () => sessions.closeAll());

  acceptFormats(app);
  const noteError = (reply: FastifyReply, error: StatusError) => {
    metrics.noteError(error.code);
    logFailure(reply, error);
  };
  app.setErrorHandler<FastifyError>((thrown, request, reply) =>
    noteError(reply, replyWithError(thrown, request, reply)),
  );
  app.setNotFoundHandler(({ method, url }) => {
    throw new StatusError(
      "NOT_FOUND",
      `there is no route ${method} ${quote(url)}; /docs and /openapi.json list them`,
    );
  });
  if (options.corsOrigin?.length) await allowOrigins(app, options.corsOrigin);
  const tokens = options.tokens ?? new Tokens(options.token);
  installGate(app, tokens, tenants, options);
  logRequests(app);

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
  serviceRoutes(app, sessions, metrics);
  opRoutes(app, sessions);
  sessionRoutes(app, sessions, metrics, job?.world.size ?? 1);
  tensorByteRoutes(app, sessions);
  fileRoutes(app, sessions);
  const tenantNamed = (name: string) => (tokens.has(name) ? tenants.named(name) : undefined);
  const functions = new PublishedFunctions(
    sessions,
    tenantNamed,
    limits.maxGraphOps,
    providedNames,
  );
  app.decorate("functions", functions);
  app.addHook("onClose", async () => functions.close());
  for (const model of options.model ?? []) {
    const { provideModel } = await import("./serving/models.ts");
    await provideModel(
      functions,
      createEager(devices, { account: tenants.memory }),
      model,
      storage,
    );
  }
  const calls = new Calls(sessions, functions, metrics.functions);
  functionRoutes(app, functions, calls, new States(limits.maxSessions));
  openAiRoutes(app, functions, calls);
  await inferenceRoutes(app, sessions, functions, calls, noteError);
  await referenceRoutes(app);
  await app.ready();
  return app;
}
