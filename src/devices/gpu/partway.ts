import { asStatus, StatusError } from "../../core/status.ts";

/**
 * What to throw once a plan has begun. For a lack of memory the runtime would try again in halves,
 * on inputs that may already have been written over.
 */
export function partway(error: unknown): unknown {
  const { code, message } = asStatus(error);
  if (code !== "RESOURCE_EXHAUSTED") return error;
  return new StatusError("UNAVAILABLE", `${message}, partway through a plan`);
}
