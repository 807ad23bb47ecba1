/** A reply that is a stream of server-sent events. */

import { once } from "node:events";
import type { FastifyReply } from "fastify";
import { asStatus } from "../../core/status.ts";
import { encodeError } from "./errors.ts";
import { toJson } from "./formats.ts";

export const eventsType = "text/event-stream";

/** Waits while the client is behind, so that a slow one makes nothing pile up. */
export type Emit = (data: string, signal: AbortSignal) => Promise<void>;

/**
 * Sends what `work` emits, and then what it returns. Until the first event, an error is an ordinary
 * reply with its status. After it, an error is the last event.
 */
export async function streamEvents(
  reply: FastifyReply,
  work: (emit: Emit) => Promise<string>,
): Promise<void> {
  const { raw } = reply;
  // A reply that waits behind another on its connection is not told when that closes.
  if (!raw.socket) reply.request.socket.once("close", () => raw.emit("close"));
  const write = (data: string): boolean => {
    if (!raw.headersSent) {
      reply.hijack();
      for (const [name, value] of Object.entries(reply.getHeaders()))
        raw.setHeader(name, value ?? "");
      // The last header keeps nginx from holding events back.
      raw.writeHead(200, {
        "content-type": eventsType,
        "cache-control": "no-cache",
        "x-accel-buffering": "no",
      });
    }
    return raw.write(`data: ${data}\n\n`);
  };
  try {
    write(
      await work(async (data, signal) => {
        if (!write(data)) await once(raw, "drain", { signal }).catch(() => signal.throwIfAborted());
      }),
    );
  } catch (thrown) {
    if (!raw.headersSent) throw thrown;
    const error = asStatus(thrown);
    if (error.code === "INTERNAL") reply.log.error({ err: error }, "internal error");
    write(toJson({ error: encodeError(error) }));
  }
  raw.end();
}
