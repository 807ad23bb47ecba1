/** What every app has before its routes: formats, errors, CORS and the request log. */

import type { TypeBoxTypeProvider } from "@fastify/type-provider-typebox";
import fastify, {
  type FastifyBaseLogger,
  type FastifyError,
  type FastifyReply,
  type FastifySchemaValidationError,
  LogController,
} from "fastify";
import { invalid, quote, StatusError } from "../core/status.ts";
import { allowOrigins } from "./cors.ts";
import { mostBodyBytes } from "./limits.ts";
import { logRequests } from "./operations/request-log.ts";
import type { App } from "./routes/schemas.ts";
import { replyWithError } from "./wire/errors.ts";
import { acceptFormats } from "./wire/formats.ts";

export interface Certificate {
  readonly cert: Buffer;
  readonly key: Buffer;
}

export interface HttpOptions {
  readonly certificate?: Certificate;
  readonly corsOrigin?: readonly string[];
  readonly logger?: FastifyBaseLogger;
}

/** Probes find a client whose machine has vanished, so that its wait does not keep its work going. */
export const socketOptions = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 10_000 };

function describeViolation([violation]: FastifySchemaValidationError[], part: string): StatusError {
  const { instancePath, message, params } = violation;
  const subject = instancePath.slice(1).replaceAll("/", ".") || `the ${part}`;
  if (params.additionalProperty)
    return invalid(`${subject} has an unknown field ${quote(params.additionalProperty)}`);
  const choices = Array.isArray(params.allowedValues) ? `: ${params.allowedValues.join(", ")}` : "";
  return invalid(`${subject} ${message}${choices}`);
}

export async function httpApp(
  { certificate, corsOrigin, logger }: HttpOptions,
  noteError: (reply: FastifyReply, error: StatusError) => void,
): Promise<App> {
  const app: App = fastify({
    loggerInstance: logger,
    // A training loop makes thousands of requests a second.
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: mostBodyBytes,
    http: socketOptions,
    ...(certificate && { https: { ...socketOptions, ...certificate } }),
    forceCloseConnections: true,
    ajv: { customOptions: { coerceTypes: false, removeAdditional: false, allowUnionTypes: true } },
    schemaErrorFormatter: describeViolation,
    frameworkErrors: (error, request, reply) => void replyWithError(error, request, reply),
  }).withTypeProvider<TypeBoxTypeProvider>();

  acceptFormats(app);
  app.setErrorHandler<FastifyError>((thrown, request, reply) =>
    noteError(reply, replyWithError(thrown, request, reply)),
  );
  app.setNotFoundHandler(({ method, url }) => {
    throw new StatusError(
      "NOT_FOUND",
      `there is no route ${method} ${quote(url)}; /docs and /openapi.json list them`,
    );
  });
  if (corsOrigin?.length) await allowOrigins(app, corsOrigin);
  logRequests(app);
  return app;
}
