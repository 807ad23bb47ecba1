/** A tensor that lies at the start of a longer axis of its buffer; see `compiler/appending.ts`. */

import { bytesOf } from "../core/dtype.ts";
import { elementCount } from "../core/shape.ts";
import { byteSize } from "../core/spec.ts";
import { TimeSlice } from "../core/time-slice.ts";
import { Arranged, type Computed } from "./delegate.ts";
import { Storage } from "./memory-account.ts";
import type { RunContext } from "./run-context.ts";

export class Growable extends Arranged {
  constructor(
    storage: Storage,
    readonly axis: number,
    readonly capacity: number,
  ) {
    super(storage);
  }

  async copyOut(value: Computed, { host, account }: RunContext): Promise<Storage> {
    const [{ shape, dtype }, { axis, capacity, storage }] = [value, this];
    const entryBytes = elementCount(shape.slice(axis + 1)) * bytesOf(dtype);
    const [runBytes, timeSlice] = [shape[axis] * entryBytes, new TimeSlice()];
    const copy = Storage.allocate(host.device, account, byteSize(value));
    for (let run = 0; run < elementCount(shape.slice(0, axis)); run++) {
      await storage.copyTo(copy, run * capacity * entryBytes, run * runBytes, runBytes);
      await timeSlice.yieldIfDue();
    }
    return copy;
  }
}
