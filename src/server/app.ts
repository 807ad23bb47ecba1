/** Builds the HTTP app. Listening and signals are left to the command line. */

import swagger from "@fastify/swagger";
import type { TypeBoxTypeProvider } from "@fastify/type-provider-typebox";
import fastify, {
  type FastifyBaseLogger,
  type FastifySchemaValidationError,
  LogController,
} from "fastify";
import { invalid, quote, StatusError } from "../core/status.ts";
import { version } from "../core/version.ts";
import type { Backend } from "../devices/backend.ts";
import type { Device } from "../devices/device.ts";
import { Optimizer, type PassName } from "../graph/optimizer.ts";
import { DeviceSet } from "../runtime/device-set.ts";
import { defaultMemoryLimit } from "../runtime/memory-account.ts";
import type { Policies } from "../runtime/placer.ts";
import { type Fusion, PlanCache } from "../runtime/plan-cache.ts";
import { requireToken } from "./auth.ts";
import { allowOrigins } from "./cors.ts";
import { referenceRoutes } from "./docs/reference.ts";
import { withNamedSchemas } from "./openapi.ts";
import type { Plugins } from "./plugins/plugins.ts";
import { opRoutes } from "./routes/ops.ts";
import type { App } from "./routes/schemas.ts";
import { serviceRoutes } from "./routes/service.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { tensorByteRoutes } from "./routes/tensor-bytes.ts";
import { Sessions } from "./session/sessions.ts";
import { replyWithError } from "./wire/errors.ts";
import { acceptFormats } from "./wire/formats.ts";

export interface AppOptions extends Policies {
  readonly backends?: readonly Backend[];
  /** The name of the default device. */
  readonly device?: string;
  readonly token?: string;
  readonly corsOrigin?: readonly string[];
  readonly memoryLimit?: number;
  readonly sessionMemoryLimit?: number;
  readonly fusion?: Fusion;
  readonly disablePass?: readonly PassName[];
  readonly plugins?: Plugins;
  readonly logger?: FastifyBaseLogger;
}

const bodyLimit = 64 << 20;

function describeViolation([violation]: FastifySchemaValidationError[], part: string): StatusError {
  const { instancePath, message, params } = violation;
  const subject = instancePath.slice(1).replaceAll("/", ".") || `the ${part}`;
  if (params.additionalProperty)
    return invalid(`${subject} has an unknown field ${quote(params.additionalProperty)}`);
  const choices = Array.isArray(params.allowedValues) ? `: ${params.allowedValues.join(", ")}` : "";
  return invalid(`${subject} ${message}${choices}`);
}

export async function buildApp(device: Device, options: AppOptions = {}): Promise<App> {
  const app: App = fastify({
    loggerInstance: options.logger,
    // A training loop makes thousands of requests a second.
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit,
    forceCloseConnections: true,
    ajv: { customOptions: { coerceTypes: false, removeAdditional: false, allowUnionTypes: true } },
    schemaErrorFormatter: describeViolation,
    frameworkErrors: replyWithError,
  }).withTypeProvider<TypeBoxTypeProvider>();

  const plans = new PlanCache(device, {
    fusion: options.fusion,
    optimizer: new Optimizer(options.disablePass, options.plugins?.passes),
    onFusionError: (err) => app.log.warn({ err }, "a graph stays on generic kernels"),
  });
  app.addHook("onClose", async () => options.plugins?.close());
  const limits = {
    server: options.memoryLimit ?? defaultMemoryLimit(),
    session: options.sessionMemoryLimit ?? Infinity,
  };
  const devices = new DeviceSet(plans, options.backends);
  if (options.device !== undefined) devices.preferred = await devices.resolve(options.device);
  const sessions = new Sessions(devices, limits, options, app.log);
  app.addHook("preClose", () => sessions.closeAll());

  acceptFormats(app);
  app.setErrorHandler(replyWithError);
  app.setNotFoundHandler(({ method, url }) => {
    throw new StatusError(
      "NOT_FOUND",
      `there is no route ${method} ${quote(url)}; /docs and /openapi.json list them`,
    );
  });
  if (options.corsOrigin?.length) await allowOrigins(app, options.corsOrigin);
  if (options.token) app.addHook("onRequest", requireToken(options.token));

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
  serviceRoutes(app, devices);
  opRoutes(app, sessions);
  sessionRoutes(app, sessions);
  tensorByteRoutes(app, sessions);
  await referenceRoutes(app);
  await app.ready();
  return app;
}
