/** Health, metrics and status. Where tenants have workers, the front answers these. */

import { Type } from "typebox";
import { quote, StatusError } from "../../core/status.ts";
import { metricsType, render } from "../operations/metrics.ts";
import type { Overview } from "../operations/overview.ts";
import { TenantStatus } from "../operations/status.ts";
import { defaultTenant } from "../tenants/tenant.ts";
import { send } from "../wire/formats.ts";
import { type App, Empty, formats, named, responses } from "./schemas.ts";

/** The paths that look past one tenant. */
export const operatorPaths = /^\/(metrics|v1\/status)($|[/?])/;

/** The default tenant is the operator, and sees every tenant. The others see themselves. */
export function operatorRoutes(app: App, overview: Overview): void {
  const health = {
    operationId: "health",
    summary: "Whether the server is alive. Needs no token.",
    security: [],
    produces: formats,
    response: responses("It is.", named("Health", Type.Object({ status: Type.String() }))),
  };
  app.get("/healthz", { schema: health }, (_, reply) => send(reply, { status: "ok" }));

  const readiness = {
    ...health,
    operationId: "readiness",
    summary: "Whether the server takes new sessions. Needs no token.",
  };
  app.get("/readyz", { schema: readiness }, (_, reply) => {
    overview.requireReady();
    return send(reply, { status: "ok" });
  });

  // The Open Inference Protocol's names for the same two.
  const hidden = { schema: { hide: true } };
  app.get("/v2/health/live", hidden, () => ({ live: true }));
  app.get("/v2/health/ready", hidden, () => {
    overview.requireReady();
    return { ready: true };
  });

  const only = (caller: string) => (caller === defaultTenant ? undefined : caller);

  const scrape = {
    operationId: "metrics",
    summary: "Metrics in Prometheus's text format.",
    response: {
      ...responses("", Type.Unknown()),
      200: { description: "The metrics.", content: { "text/plain": { schema: Type.String() } } },
    },
  };
  app.get("/metrics", { schema: scrape }, async ({ caller }, reply) =>
    reply.type(metricsType).send(await render(await overview.samples(), only(caller))),
  );

  const status = {
    operationId: "status",
    summary: "Tenants, with their sessions, memory and work.",
    produces: formats,
    response: responses(
      "Every tenant that is active, for the tenant `default`; otherwise the caller alone.",
      named(
        "ServerStatus",
        Type.Object({
          memory: Type.Number(),
          memory_limit: Type.Number(),
          tenants: Type.Array(TenantStatus),
        }),
      ),
    ),
  };
  app.get("/v1/status", { schema: status }, async ({ caller }, reply) => {
    const tenants = await overview.tenants();
    const onDisk = tenants.flatMap(({ sessions }) => sessions.map(({ on_disk }) => -on_disk));
    return send(reply, {
      memory: [...tenants.map(({ memory }) => memory), ...onDisk].reduce((a, b) => a + b, 0),
      memory_limit: overview.memoryLimit,
      tenants: tenants.filter(({ name }) => name === (only(caller) ?? name)),
    });
  });

  const end = {
    operationId: "endSession",
    summary: "Ends one of your sessions or, for the tenant `default`, anyone's.",
    produces: formats,
    params: Type.Object({ session: Type.String() }),
    response: responses("It has ended.", Empty),
  };
  app.delete("/v1/status/sessions/:session", { schema: end }, async ({ caller, params }, reply) => {
    if (await overview.endSession(params.session, only(caller))) return send(reply, {});
    throw new StatusError("NOT_FOUND", `there is no session ${quote(params.session)}`);
  });
}
