/** Status errors as HTTP replies. */

import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { formatByteSize } from "../../core/byte-size.ts";
import { asStatus, invalid, type Reason, type StatusCode, StatusError } from "../../core/status.ts";
import { jsonType, msgpackType, send } from "./formats.ts";

const httpStatus: Record<StatusCode, number> = {
  CANCELLED: 499,
  INVALID_ARGUMENT: 400,
  DEADLINE_EXCEEDED: 504,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  PERMISSION_DENIED: 403,
  // Only overload gets 429, which invites a retry.
  RESOURCE_EXHAUSTED: 413,
  FAILED_PRECONDITION: 400,
  ABORTED: 409,
  OUT_OF_RANGE: 400,
  UNIMPLEMENTED: 501,
  INTERNAL: 500,
  UNAVAILABLE: 503,
  DATA_LOSS: 500,
  UNAUTHENTICATED: 401,
};

export const endings = ["closed", "expired", "restarted", "crashed", "dismissed"] as const;

export type Ending = (typeof endings)[number];

export class SessionLost extends StatusError {
  constructor(
    message: string,
    readonly ending?: Ending,
  ) {
    super("NOT_FOUND", message, "session_lost");
  }
}

export interface WireError {
  readonly code: StatusCode;
  readonly message: string;
  readonly reason?: Reason;
  readonly retryable?: boolean;
  readonly ending?: Ending;
}

const retryable: Partial<Record<Reason, boolean>> = {
  memory_limit: false,
  overloaded: true,
  restarting: true,
};

export function encodeError(error: StatusError): WireError {
  const { code, message, reason } = error;
  const ending = error instanceof SessionLost ? error.ending : undefined;
  return { code, message, reason, retryable: reason && retryable[reason], ending };
}

function fromFastify(error: FastifyError, request: FastifyRequest): StatusError {
  if (request.raw.readableAborted && request.socket.destroyed)
    return new StatusError("CANCELLED", "the client hung up");
  if (error.statusCode === 413) {
    const limit = formatByteSize(request.routeOptions.bodyLimit);
    return new StatusError(
      "RESOURCE_EXHAUSTED",
      `a body can be at most ${limit}; stream larger tensors to a session`,
    );
  }
  if (error.statusCode === 415)
    return invalid(`Content-Type must be ${jsonType} or ${msgpackType}`);
  return (error.statusCode ?? 500) < 500 ? invalid(error.message) : asStatus(error);
}

/** Sets the status and headers, and gives the error that the body should hold. */
export function startErrorReply(
  error: FastifyError | StatusError,
  request: FastifyRequest,
  reply: FastifyReply,
): StatusError {
  const status = error instanceof StatusError ? error : fromFastify(error, request);
  const isOverload = status.reason === "overloaded";
  if (status.code === "UNAUTHENTICATED") reply.header("www-authenticate", "Bearer");
  if (status.reason && retryable[status.reason]) reply.header("retry-after", 1);
  reply.code(isOverload ? 429 : httpStatus[status.code]).header("x-request-id", request.id);
  return status;
}

/** Gives the error as it was sent. */
export const replyWithError: typeof startErrorReply = (error, request, reply) => {
  const status = startErrorReply(error, request, reply);
  send(reply, { error: encodeError(status) });
  return status;
};
