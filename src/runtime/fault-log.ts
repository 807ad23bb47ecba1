/** Faults found after their call returned. Each is raised at least once, so none is lost. */

import { StatusError } from "../core/status.ts";

/** A loop that fails on every step should not also fill memory with its errors. */
const mostKept = 16;

export class FaultLog {
  private readonly unraised = new Set<StatusError>();
  private failedStep: StatusError | undefined;
  private cancelling = false;

  /** Whoever cancels has stopped listening, so until `endCancel` no read uses up the news. */
  beginCancel(): void {
    this.cancelling = true;
  }

  /** The cancel was asked for, so it is news only if it cost a variable its assignment. */
  endCancel(): void {
    this.cancelling = false;
    for (const fault of this.unraised) if (fault.code === "CANCELLED") this.unraised.delete(fault);
  }

  add(fault: StatusError): void {
    if (this.unraised.size < mostKept) this.unraised.add(fault);
  }

  /** The fault kept a variable from being assigned, which the very next read must say. */
  addFailedStep(fault: StatusError): void {
    this.failedStep ??= fault;
  }

  /** Raises the fault of the tensor being read, if it has one, or else a failed step. */
  raiseOnRead(own: StatusError | undefined): void {
    const fault = own ?? this.failedStep;
    if (!fault) return;
    if (this.cancelling && fault.code === "CANCELLED") throw fault;
    this.unraised.delete(fault);
    if (fault !== this.failedStep) throw fault;
    this.failedStep = undefined;
    throw new StatusError(
      fault.code,
      `${fault.message}; the variables that depend on it were left as they were`,
      fault.reason,
    );
  }

  /** For work done on behalf of another context, which raises them itself. */
  takeAll(): StatusError[] {
    const faults = [...this.unraised];
    this.unraised.clear();
    return faults;
  }

  raiseAny(): void {
    const [first] = this.unraised;
    this.unraised.clear();
    this.raiseOnRead(this.failedStep ?? first);
  }
}
