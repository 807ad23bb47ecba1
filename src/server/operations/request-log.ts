/** What the log says of a request. It names the route, since a URL or a header could hold a token. */

import type { FastifyReply } from "fastify";
import type { StatusError } from "../../core/status.ts";
import type { App } from "../routes/schemas.ts";
import { SessionLost } from "../wire/errors.ts";

function fieldsOf({ request, statusCode }: FastifyReply): object {
  const { caller, method, routeOptions, params } = request;
  const session = (params as { session?: string } | undefined)?.session;
  return {
    tenant: caller || undefined,
    session,
    method,
    route: routeOptions.url,
    status: statusCode,
  };
}

export function logFailure(reply: FastifyReply, error: StatusError): void {
  const { code, reason } = error;
  const fields = { ...fieldsOf(reply), code, reason, address: reply.request.socket.remoteAddress };
  // What stood in place of a session's id is the client's own text.
  if (code === "UNAUTHENTICATED" || (error instanceof SessionLost && !error.ending))
    Object.assign(fields, { session: undefined });
  if (code === "INTERNAL")
    reply.log.error({ ...fields, err: error.cause ?? error }, "internal error");
  else reply.log.info(fields, "request refused");
}

/** A training loop makes thousands of requests a second, so below `info` alone is each one logged. */
export function logRequests(app: App): void {
  if (!["debug", "trace"].includes(app.log.level)) return;
  app.addHook("onResponse", (_, reply, done) => {
    if (reply.statusCode < 400)
      reply.log.debug({ ...fieldsOf(reply), ms: reply.elapsedTime }, "request");
    done();
  });
}
