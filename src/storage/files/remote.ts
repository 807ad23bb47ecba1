/** What the file systems that speak HTTP share. */

import { setTimeout } from "node:timers/promises";
import { type StatusCode, StatusError } from "../../core/status.ts";

export const silenceMs = 60_000;

const pausesMs = [100, 200, 400, 800, 1600];
const longestPauseMs = 30_000;

/** A failure that the same request may not meet again. */
export class Transient extends StatusError {
  constructor(
    message: string,
    /** What the server asked for with `Retry-After`. */
    readonly pauseMs = 0,
  ) {
    super("UNAVAILABLE", message);
  }
}

export async function retrying<T>(attempt: () => Promise<T>): Promise<T> {
  for (const pauseMs of pausesMs) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Transient) || error.pauseMs > longestPauseMs) throw error;
      // Ranges that failed together must not all come back together.
      await setTimeout(error.pauseMs + pauseMs * (0.5 + Math.random()));
    }
  }
  return attempt();
}

export const changedWhileRead = (): StatusError =>
  new StatusError("UNAVAILABLE", "it was replaced while it was read; try again");

export function errorOfStatus(status: number, detail: string, retryAfter = ""): StatusError {
  if (status === 412) return changedWhileRead();
  if ([408, 429, 500, 502, 503, 504].includes(status)) {
    const pauseMs = 1000 * Number(retryAfter) || Date.parse(retryAfter) - Date.now();
    return new Transient(detail, Math.max(pauseMs || 0, 0));
  }
  const codes: Readonly<Record<number, StatusCode>> = {
    400: "INVALID_ARGUMENT",
    401: "PERMISSION_DENIED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    410: "NOT_FOUND",
    507: "RESOURCE_EXHAUSTED",
  };
  return new StatusError(codes[status] ?? "UNAVAILABLE", detail);
}

export const rangeOf = (offset: number, { length }: Uint8Array): string =>
  `bytes=${offset}-${offset + length - 1}`;

export async function fillFrom(body: AsyncIterable<Uint8Array>, into: Uint8Array): Promise<void> {
  let filled = 0;
  try {
    for await (const chunk of body) {
      filled += chunk.length;
      if (filled > into.length) break;
      into.set(chunk, filled - chunk.length);
    }
  } catch (error) {
    throw new Transient(`its server sent only a part of it: ${(error as Error).message}`);
  }
  if (filled > into.length)
    throw new StatusError("UNAVAILABLE", "its server sent more than the range that was asked for");
  if (filled < into.length) throw new Transient("its server sent only a part of it");
}
