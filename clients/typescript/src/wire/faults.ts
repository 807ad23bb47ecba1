/** Errors that have come back from the server, and that the user has yet to see. */

import { TensorwireError } from "../errors.ts";

/** Past this many messages, errors are only counted, so that a failing loop cannot fill memory. */
const mostKept = 1024;
const mostShown = 16;

export class Faults {
  readonly byMessage = new Map<string, TensorwireError>();
  private unkept = 0;

  add(error: TensorwireError): void {
    if (this.byMessage.has(error.message)) return;
    if (this.byMessage.size < mostKept) this.byMessage.set(error.message, error);
    else this.unkept++;
  }

  take(): TensorwireError[] {
    const errors = [...this.byMessage.values()];
    if (this.unkept > 0)
      errors.push(new TensorwireError("ABORTED", `${this.unkept} further commands failed`));
    this.byMessage.clear();
    this.unkept = 0;
    return errors;
  }
}

/** Throws the first error's kind, with the messages of them all. */
export function throwTogether([first, ...others]: readonly TensorwireError[]): void {
  if (!first) return;
  if (others.length === 0) throw first;
  const lines = others.slice(0, mostShown).map(({ message }) => `\nalso: ${message}`);
  if (others.length > mostShown) lines.push(`\nand ${others.length - mostShown} more`);
  const all = new TensorwireError(first.code, first.message + lines.join(""), first.reason);
  throw Object.assign(all, { cause: first });
}
