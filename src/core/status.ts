/** Errors that a user can cause, typed by TensorFlow's status codes. */

export const statusCodes = [
  "CANCELLED",
  "INVALID_ARGUMENT",
  "DEADLINE_EXCEEDED",
  "NOT_FOUND",
  "ALREADY_EXISTS",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "FAILED_PRECONDITION",
  "ABORTED",
  "OUT_OF_RANGE",
  "UNIMPLEMENTED",
  "INTERNAL",
  "UNAVAILABLE",
  "DATA_LOSS",
  "UNAUTHENTICATED",
] as const;

export type StatusCode = (typeof statusCodes)[number];

/** Narrows a code, so that a client can choose an exception without reading the message. */
export const reasons = [
  "dtype",
  "overflow",
  "axis",
  "linalg",
  "memory_limit",
  "session_lost",
  "overloaded",
  "restarting",
] as const;

export type Reason = (typeof reasons)[number];

export class StatusError extends Error {
  constructor(
    readonly code: StatusCode,
    message: string,
    readonly reason?: Reason,
  ) {
    super(message);
  }

  /** The same error, attributed to an op or an argument. */
  within(subject: string): StatusError {
    if (this.message.startsWith(`${subject}: `)) return this;
    return new StatusError(this.code, `${subject}: ${this.message}`, this.reason);
  }

  /** The same error, pointing at a line of the user's program. */
  at(origin: string | undefined): StatusError {
    if (origin === undefined) return this;
    return new StatusError(this.code, `${this.message} (at ${origin})`, this.reason);
  }
}

export function invalid(message: string, reason?: Reason): StatusError {
  return new StatusError("INVALID_ARGUMENT", message, reason);
}

export function asStatus(error: unknown): StatusError {
  if (error instanceof StatusError) return error;
  const status = new StatusError("INTERNAL", error instanceof Error ? error.message : `${error}`);
  status.cause = error;
  return status;
}

/** A plugin cannot make a status error, but can give its own a `code`. */
export function foreignError(subject: string, thrown: unknown, otherwise: StatusCode): StatusError {
  const { code, message } = Object(thrown) as { code?: StatusCode; message?: string };
  const status = code && statusCodes.includes(code) ? code : otherwise;
  return new StatusError(status, `${subject}: ${String(message ?? thrown)}`);
}

/** Runs `body`, and names `subject` in any status error that it throws. */
export function attributed<T>(subject: string, body: () => T): T {
  try {
    return body();
  } catch (error) {
    throw error instanceof StatusError ? error.within(subject) : error;
  }
}

const longestQuote = 60;

/** A short, printable form of any value that a client sent. */
export function quote(value: unknown, depth = 0): string {
  if (value === undefined) return "nothing";
  if (value instanceof Uint8Array) return `${value.length} bytes`;
  if (Array.isArray(value)) {
    if (depth > 0 || value.length > 8) return `a list of ${value.length}`;
    return `[${value.map((item) => quote(item, depth + 1)).join(", ")}]`;
  }
  if (typeof value === "object" && value !== null) return "an object";
  if (typeof value !== "string") return String(value);
  return JSON.stringify(value.length > longestQuote ? `${value.slice(0, longestQuote)}…` : value);
}
