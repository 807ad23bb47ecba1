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
  // Not 429, which invites a retry: the same request would meet the same limit.
  RESOURCE_EXHAUSTED: 413,
  FAILED_PRECONDITION: 400,
  OUT_OF_RANGE: 400,
  UNIMPLEMENTED: 501,
  INTERNAL: 500,
  UNAVAILABLE: 503,
  DATA_LOSS: 500,
  UNAUTHENTICATED: 401,
};

export interface WireError {
  readonly code: StatusCode;
  readonly message: string;
  readonly reason?: Reason;
  readonly retryable?: false;
}

export function encodeError({ code, message, reason }: StatusError): WireError {
  return { code, message, reason, retryable: reason === "memory_limit" ? false : undefined };
}

function fromFastify(error: FastifyError, request: FastifyRequest): StatusError {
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

export function replyWithError(
  error: FastifyError | StatusError,
  request: FastifyRequest,
  reply: FastifyReply,
): void {
  const status = error instanceof StatusError ? error : fromFastify(error, request);
  if (status.code === "INTERNAL")
    request.log.error({ err: status.cause ?? status }, "internal error");
  if (status.code === "UNAUTHENTICATED") reply.header("www-authenticate", "Bearer");
  send(reply.code(httpStatus[status.code]), { error: encodeError(status) });
}
