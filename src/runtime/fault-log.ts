/** Faults found after their call returned. Each is raised at least once, so none is lost. */

import { StatusError } from "../core/status.ts";

/** Past this many messages, faults are only counted, so that a failing loop cannot fill memory. */
const mostKept = 1024;
const mostShown = 16;

/** Faults with one message are one piece of news, however often a loop repeats it. */
class Faults {
  readonly byMessage = new Map<string, StatusError>();
  private readonly counted = new WeakSet<StatusError>();
  private unkept = 0;

  add(fault: StatusError): void {
    if (this.byMessage.has(fault.message) || this.counted.has(fault)) return;
    if (this.byMessage.size < mostKept) this.byMessage.set(fault.message, fault);
    else {
      this.counted.add(fault);
      this.unkept++;
    }
  }

  delete(fault: StatusError): boolean {
    if (!this.counted.delete(fault)) return this.byMessage.delete(fault.message);
    this.unkept = Math.max(0, this.unkept - 1);
    return true;
  }

  /** Empties it. The last may stand for those that were only counted. */
  take(): StatusError[] {
    const faults = [...this.byMessage.values()];
    if (this.unkept > 0)
      faults.push(new StatusError("ABORTED", `${this.unkept} further ops failed`));
    this.byMessage.clear();
    this.unkept = 0;
    return faults;
  }
}

const leftAsTheyWere = ({ code, message, reason }: StatusError): StatusError =>
  new StatusError(
    code,
    `${message}; the variables that depend on it were left as they were`,
    reason,
  );

/** The first fault's kind, with the messages of them all. */
function together([first, ...others]: readonly StatusError[]): StatusError {
  if (others.length === 0) return first;
  const lines = others.slice(0, mostShown).map(({ message }) => `\nalso: ${message}`);
  if (others.length > mostShown) lines.push(`\nand ${others.length - mostShown} more`);
  return new StatusError(first.code, first.message + lines.join(""), first.reason);
}

export class FaultLog {
  private readonly unraised = new Faults();
  private readonly failedSteps = new Faults();
  private cancelling = false;

  /** Whoever cancels has stopped listening, so until `endCancel` no read uses up the news. */
  beginCancel(): void {
    this.cancelling = true;
  }

  /** The cancel was asked for, so it is news only if it cost a variable its assignment. */
  endCancel(): void {
    this.cancelling = false;
    for (const fault of this.unraised.byMessage.values())
      if (fault.code === "CANCELLED") this.unraised.delete(fault);
  }

  add(fault: StatusError): void {
    this.unraised.add(fault);
  }

  /** The fault kept a variable from being assigned, which the very next read must say. */
  addFailedStep(fault: StatusError): void {
    this.failedSteps.add(fault);
  }

  /** Raises the fault of the tensor being read, if it has one, or else the failed steps. */
  raiseOnRead(own: StatusError | undefined): void {
    const [step] = this.failedSteps.byMessage.values();
    const fault = own ?? step;
    if (!fault) return;
    if (this.cancelling && fault.code === "CANCELLED") throw fault;
    if (!own) throw together(this.takeFailedSteps());
    this.unraised.delete(own);
    throw this.failedSteps.delete(own) ? leftAsTheyWere(own) : own;
  }

  /** For work done on behalf of another context, which raises them itself. */
  takeAll(): StatusError[] {
    return this.unraised.take();
  }

  /** For a snapshot. */
  takeBoth(): Record<"unraised" | "failedSteps", StatusError[]> {
    return { unraised: this.unraised.take(), failedSteps: this.failedSteps.take() };
  }

  raiseAny(): void {
    if (this.cancelling) this.raiseOnRead(undefined);
    const faults = [...this.takeFailedSteps(), ...this.unraised.take()];
    if (faults.length > 0) throw together(faults);
  }

  private takeFailedSteps(): StatusError[] {
    const faults = this.failedSteps.take();
    for (const fault of faults) this.unraised.delete(fault);
    return faults.map(leftAsTheyWere);
  }
}
