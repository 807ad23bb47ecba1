/** Admits requests that compute with no session. Past a number that run at once, they queue. */

import type { FastifyReply, FastifyRequest } from "fastify";
import { onceOver } from "../wire/hang-up.ts";

/**
 * A route's `onRequest`. A call waits with its body unread: hundreds that waited as parsed objects
 * would outlive V8's young space, and cost every answer a third more.
 */
export const queuedAs =
  (kind: "calls" | "streams") =>
  ({ tenant }: FastifyRequest, { raw }: FastifyReply, done: () => void): void => {
    tenant.requests.take();
    const leave = tenant.turnstiles[kind].enter(done);
    onceOver(raw, () => {
      tenant.requests.give();
      leave();
    });
  };
