/** What the clients call each kind of error. A status code with no row is a type error. */

import type { Reason, StatusCode } from "../src/core/status.ts";
import type { Ending } from "../src/server/wire/errors.ts";

export const pascal = (name: string): string =>
  name.toLowerCase().replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase());

/** For each code, the built-in that a Python user would catch, and any doc. */
export const codes: Readonly<Record<StatusCode, readonly [builtin: string, doc?: string]>> = {
  INVALID_ARGUMENT: ["ValueError"],
  OUT_OF_RANGE: ["IndexError"],
  FAILED_PRECONDITION: ["RuntimeError"],
  UNAUTHENTICATED: ["PermissionError"],
  PERMISSION_DENIED: ["PermissionError"],
  NOT_FOUND: ["LookupError"],
  ALREADY_EXISTS: ["ValueError"],
  RESOURCE_EXHAUSTED: ["MemoryError"],
  UNIMPLEMENTED: ["NotImplementedError"],
  CANCELLED: ["RuntimeError"],
  ABORTED: [
    "RuntimeError",
    "The collective's group was aborted, or one of its members was cancelled.",
  ],
  DEADLINE_EXCEEDED: ["TimeoutError"],
  UNAVAILABLE: ["ConnectionError"],
  DATA_LOSS: ["OSError", "A file is cut short or corrupt."],
  INTERNAL: ["RuntimeError"],
};

export interface NarrowerError {
  readonly code: StatusCode;
  /** The server sends neither of the last two; a client finds them for itself. */
  readonly reason: Reason | "no_gradient" | "copy_needed";
  readonly ending?: Ending;
  readonly doc: string;
  readonly python?: readonly [name: string, builtin?: string];
  readonly go?: string;
}

/** One that has an ending narrows the one of its reason that has none. */
export const narrowerErrors: readonly NarrowerError[] = [
  {
    code: "INVALID_ARGUMENT",
    reason: "dtype",
    doc: "An operand has a dtype or type that the op does not take.",
    python: ["DTypeError", "TypeError"],
    go: "ErrDType",
  },
  {
    code: "INVALID_ARGUMENT",
    reason: "overflow",
    doc: "A plain number does not fit the dtype that it must take.",
    python: ["ScalarOverflowError", "OverflowError"],
    go: "ErrOverflow",
  },
  {
    code: "INVALID_ARGUMENT",
    reason: "axis",
    doc: "An axis is outside the tensor's rank.",
    python: ["AxisError", "IndexError"],
    go: "ErrAxis",
  },
  {
    code: "INVALID_ARGUMENT",
    reason: "linalg",
    doc: "A matrix is singular, or not positive definite.",
    python: ["LinAlgError", "np.linalg.LinAlgError"],
    go: "ErrLinalg",
  },
  {
    code: "INVALID_ARGUMENT",
    reason: "copy_needed",
    doc: "DLPack was asked to share memory, which a client and a server do not have in common.",
    python: ["CopyNeededError", "BufferError"],
  },
  {
    code: "FAILED_PRECONDITION",
    reason: "no_gradient",
    doc: "The target of a gradient does not depend on the source.",
    go: "ErrNoGradient",
  },
  {
    code: "RESOURCE_EXHAUSTED",
    reason: "memory_limit",
    doc: "The work does not fit the memory that the session may use.",
    go: "ErrMemoryLimit",
  },
  {
    code: "RESOURCE_EXHAUSTED",
    reason: "overloaded",
    doc: "The server did nothing, and may take the same request later.",
    go: "ErrOverloaded",
  },
  {
    code: "UNAVAILABLE",
    reason: "restarting",
    doc: "The server did nothing, and the next one will take the same request.",
    go: "ErrRestarting",
  },
  {
    code: "NOT_FOUND",
    reason: "session_lost",
    doc: "The session and its tensors are gone. Connect again for a new one.",
    python: ["SessionLost", "ConnectionError"],
    go: "ErrSessionLost",
  },
  {
    code: "NOT_FOUND",
    reason: "session_lost",
    ending: "expired",
    doc: "The server heard nothing from this process for a whole lease.",
    python: ["SessionExpired"],
    go: "ErrSessionExpired",
  },
  {
    code: "NOT_FOUND",
    reason: "session_lost",
    ending: "restarted",
    doc: "The server is not the one that the session was opened on.",
    python: ["ServerRestarted"],
    go: "ErrServerRestarted",
  },
  {
    code: "NOT_FOUND",
    reason: "session_lost",
    ending: "crashed",
    doc: "The process that held the tenant's sessions has died.",
    go: "ErrSessionCrashed",
  },
  {
    code: "NOT_FOUND",
    reason: "session_lost",
    ending: "dismissed",
    doc: "The session was ended from outside, as by an operator.",
    go: "ErrSessionDismissed",
  },
];
