/** Opening and closing sessions, and their batches of commands. */

import { Type } from "typebox";
import { longestKey } from "../../cluster/collectives/limits.ts";
import { StatusError } from "../../core/status.ts";
import { copyPolicies, fallbackPolicies } from "../../runtime/run-context.ts";
import type { Metrics } from "../operations/metrics.ts";
import { longestLeaseSeconds } from "../session/lease.ts";
import type { Sessions } from "../session/sessions.ts";
import { preparedSlots } from "../session/state.ts";
import { send } from "../wire/formats.ts";
import {
  type App,
  DefaultFloat,
  Empty,
  ErrorSchema,
  formats,
  named,
  responses,
} from "./schemas.ts";

export const protocolVersions = [1];

const defaultLeaseSeconds = 30 * 60;

export const sessionParams = Type.Object({ session: Type.String() });

function agreeOnProtocol(offered: readonly number[]): number {
  const agreed = protocolVersions.findLast((version) => offered.includes(version));
  if (agreed !== undefined) return agreed;
  const older = Math.max(...offered) < protocolVersions[0] ? "client" : "server";
  throw new StatusError(
    "FAILED_PRECONDITION",
    `the client speaks protocol ${offered.join(", ")} and the server ${protocolVersions.join(", ")}; upgrade the ${older}`,
  );
}

export function sessionRoutes(app: App, sessions: Sessions, metrics: Metrics, tasks: number): void {
  const open = {
    operationId: "openSession",
    summary: "Opens a session.",
    consumes: formats,
    produces: formats,
    body: named(
      "SessionRequest",
      Type.Object({
        protocols: Type.Array(Type.Integer(), {
          minItems: 1,
          maxItems: 64,
          examples: [protocolVersions],
          description: "The versions that the client speaks.",
        }),
        default_float: Type.Optional(DefaultFloat),
        copies: Type.Optional(
          Type.Enum(copyPolicies, {
            title: "CopyPolicy",
            description: "For an input on another device than its op.",
          }),
        ),
        fallback: Type.Optional(
          Type.Enum(fallbackPolicies, {
            title: "FallbackPolicy",
            description: "For an op or dtype that its device lacks.",
          }),
        ),
        key: Type.Optional(
          Type.String({
            maxLength: 128,
            description:
              "Random text. Sent again while its session is open, it gives that session.",
          }),
        ),
        lease: Type.Optional(
          Type.Number({
            exclusiveMinimum: 0,
            maximum: longestLeaseSeconds,
            default: defaultLeaseSeconds,
            description: "Seconds without a request after which the session is closed.",
          }),
        ),
      }),
    ),
    response: responses(
      "The session.",
      named(
        "Session",
        Type.Object({
          session: Type.String(),
          protocol: Type.Integer(),
          lease: Type.Number(),
          device: Type.String({ description: "Where tensors are made." }),
          prepared_slots: Type.Integer(),
          tasks: Type.Integer({ description: "How many servers the cluster has, or 1." }),
        }),
      ),
    ),
  };
  app.post("/v1/sessions", { schema: open }, (request, reply) => {
    const { protocols, default_float = "float32", lease = defaultLeaseSeconds } = request.body;
    const protocol = agreeOnProtocol(protocols);
    const settings = { ...request.body, defaultFloat: default_float, leaseSeconds: lease };
    const session = sessions.open(request, settings);
    return send(reply, {
      session,
      protocol,
      lease,
      device: sessions.devices.preferred.name,
      prepared_slots: preparedSlots,
      tasks,
    });
  });

  const close = {
    operationId: "closeSession",
    summary: "Stops a session's work and frees all that it holds.",
    produces: formats,
    params: sessionParams,
    response: responses("It is closed.", Empty),
  };
  app.delete("/v1/sessions/:session", { schema: close }, async (request, reply) => {
    await sessions.close(request);
    return send(reply, {});
  });

  const renew = {
    ...close,
    operationId: "renewLease",
    summary: "Starts a session's lease afresh, as any other request to it does.",
    response: responses("It is renewed.", Empty),
  };
  app.post("/v1/sessions/:session/lease", { schema: renew }, async (request, reply) => {
    await sessions.renew(request);
    return send(reply, {});
  });

  const cancel = {
    ...close,
    operationId: "cancelWork",
    summary: "Stops a session's queued and running work, and leaves the session usable.",
    querystring: Type.Object({
      sequence: Type.Optional(
        Type.String({
          pattern: "^[0-9]{1,15}$",
          description:
            "The last batch to cancel, which may not have arrived; by default, the latest.",
        }),
      ),
    }),
    response: responses("The work has stopped.", Empty),
  };
  app.post("/v1/sessions/:session/cancel", { schema: cancel }, async (request, reply) => {
    const { query, params, tenant } = request;
    const sequence = query.sequence === undefined ? undefined : Number(query.sequence);
    await sessions.use(request, (session) => session.cancel(sequence));
    request.log.info({ tenant: tenant.name, session: params.session }, "work cancelled");
    return send(reply, {});
  });

  const abort = {
    ...close,
    operationId: "abortGroup",
    summary: "Fails the waiting and later collectives of one of the tenant's groups.",
    consumes: formats,
    body: named(
      "AbortRequest",
      Type.Object({
        group: Type.String({ maxLength: longestKey }),
        message: Type.Optional(Type.String({ maxLength: 1024 })),
      }),
    ),
    response: responses("It is aborted.", Empty),
  };
  app.post("/v1/sessions/:session/abort", { schema: abort }, async (request, reply) => {
    const { group, message = "no reason was given" } = request.body;
    await sessions.use(request, ({ state }) =>
      sessions.collectives.abort(state.eager.runContext.caller, group, message),
    );
    return send(reply, {});
  });

  const Result = named(
    "Result",
    Type.Object({
      at: Type.Integer(),
      value: Type.Optional(Type.Unknown()),
      error: Type.Optional(ErrorSchema),
    }),
  );
  const batch = {
    operationId: "runBatch",
    summary: "Runs commands in order. The protocol document lists them.",
    consumes: formats,
    produces: formats,
    params: sessionParams,
    body: named(
      "Batch",
      Type.Object({
        sequence: Type.Integer({
          minimum: 1,
          description: "1 for the first batch. A batch that is sent again runs once.",
        }),
        commands: Type.Array(Type.Unknown()),
      }),
    ),
    response: responses(
      "The values and errors of the commands that had any.",
      named(
        "BatchReply",
        Type.Object({
          results: Type.Array(Result),
          warnings: Type.Optional(Type.Array(Type.String())),
        }),
      ),
    ),
  };
  app.post("/v1/sessions/:session/batches", { schema: batch }, async (request, reply) => {
    const { body } = request;
    const start = performance.now();
    const answer = await sessions.use(request, async (session) => {
      const results = await session.runBatch(body.sequence, body.commands);
      const warnings = session.state.eager.placer.takeWarnings();
      return warnings.length > 0 ? { results, warnings } : { results };
    });
    metrics.noteBatch(performance.now() - start);
    return send(reply, answer);
  });
}
