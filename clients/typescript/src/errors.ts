/** The SDK's one error class, and the call sites that late errors point back to. */

export interface WireError {
  readonly code: string;
  readonly message: string;
  readonly reason?: string;
  readonly ending?: string;
}

export class TensorwireError extends Error {
  /** @internal Node prints the class's name, which the minifier changes. */
  static override readonly name = "TensorwireError";
  override readonly name = "TensorwireError";

  constructor(
    /** One of TensorFlow's status codes, such as `INVALID_ARGUMENT`. */
    readonly code: string,
    message: string,
    /** Narrows the code, as `dtype` or `session_lost` do. */
    readonly reason?: string,
    /** Why a session was lost, if the server knows: `closed`, `expired`, `restarted`, `crashed` or `dismissed`. */
    readonly ending?: string,
  ) {
    super(message);
  }
}

export const invalid = (message: string): TensorwireError =>
  new TensorwireError("INVALID_ARGUMENT", message);

export const premature = (message: string): TensorwireError =>
  new TensorwireError("FAILED_PRECONDITION", message);

/** Holds a call's stack, which is only turned into text if it is needed. */
export const callSite = (): Error => new Error();

// A bundle that is not a module has no URL.
const sdkFolder = (import.meta.url ?? "").replace(/^file:\/\/|[^/]*$/g, "");

/** In a bundle the SDK's frames cannot be told from the user's, so all are kept. */
export function userFrames(site: Error): string[] {
  const frames = (site.stack ?? "").split("\n").filter((line) => /:\d+/.test(line));
  const outside = frames.filter((frame) => !frame.includes(sdkFolder));
  return outside.length > 0 ? outside : frames;
}

export function fromWire(
  { code, message, reason, ending }: WireError,
  site?: Error,
): TensorwireError {
  const error = new TensorwireError(code, message, reason, ending);
  if (site) error.stack = [`${error}`, ...userFrames(site)].join("\n");
  return error;
}
