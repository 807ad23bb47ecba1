/** The values of a parallel tensor: one for each component of its device. */

import { bytesOf, type DType, realOf } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { sameShape } from "../../core/shape.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import { allOrNone } from "../../core/waiting.ts";
import { variation } from "../../ops/variation.ts";
import { type Computed, Resident, releaseValues } from "../../runtime/delegate.ts";
import type { Storage } from "../../runtime/memory-account.ts";
import { stored, storedBytes, valuesOf } from "../../runtime/placement/mirrors.ts";
import type { RunContext } from "../../runtime/run-context.ts";

const chunkBytes = 1 << 18;

/** The signs of NaNs and zeros depend on the order of operands, which in MPI differs by task. */
function haveSameNumbers(a: Uint8Array, b: Uint8Array, dtype: DType): boolean {
  if (Buffer.compare(a, b) === 0) return true;
  const shape = [a.length / bytesOf(dtype)];
  const [xs, ys] = [a, b].map((bytes) => new HostTensor(dtype, shape, Buffer.from(bytes)).values());
  return xs.every((x, at) => x === ys[at] || Object.is(x, ys[at]));
}

async function areEqual(a: Storage, b: Storage, spec: KnownSpec): Promise<boolean> {
  const [bytes, timeSlice] = [byteSize(spec), new TimeSlice()];
  for (let offset = 0; a !== b && offset < bytes; offset += chunkBytes) {
    const length = Math.min(chunkBytes, bytes - offset);
    const [x, y] = [await a.buffer.read(offset, length), await b.buffer.read(offset, length)];
    if (!haveSameNumbers(x, y, realOf(spec.dtype))) return false;
    await timeSlice.yieldIfDue();
  }
  return true;
}

const differing = (): StatusError =>
  new StatusError(
    "UNIMPLEMENTED",
    "the components of a parallel tensor differ, so it has no one value; unpack or all-reduce it",
  );

/**
 * Components with uneven shards, or in different branches, draw different counts of numbers. The
 * session goes on from the furthest, so that none is drawn again.
 */
async function furthestState(
  components: readonly Computed[],
  runContext: RunContext,
): Promise<Storage> {
  const tensors = await allOrNone(
    components.map((each) => valuesOf({ ...each, variation: variation.state }, runContext)),
  );
  const states = tensors.map((tensor) => tensor.values() as bigint[]);
  if (states.some(([key]) => key !== states[0][0])) throw differing();
  const furthest = states.reduce((a, b) => (b[1] > a[1] ? b : a));
  return storedBytes(tensors[states.indexOf(furthest)].bytes, runContext);
}

export class ParallelValue extends Resident {
  /** Takes over the components' references. */
  constructor(
    readonly device: string,
    override readonly components: readonly (Computed & { readonly device: string })[],
  ) {
    super();
  }

  /** Replicated weights and all-reduced values have one value, and so can be read and saved. */
  async copyOut(value: Computed, runContext: RunContext): Promise<Storage> {
    const [first, ...rest] = this.components;
    if (!rest.every(({ shape }) => sameShape(shape, first.shape))) throw differing();
    if (value.variation === variation.state) return furthestState(this.components, runContext);
    const copy = await stored(first, runContext);
    try {
      for (const component of rest) {
        const other = await stored(component, runContext);
        const same = areEqual(copy, other, first);
        if (!(await same.finally(() => other.release()))) throw differing();
      }
      return copy.retain();
    } finally {
      copy.release();
    }
  }

  protected override free(): void {
    releaseValues(this.components);
  }
}

/** What was staged for a parallel device, such as an upload or a number, is every component's. */
export function componentOf(value: Computed, index: number): Computed {
  return value.contents instanceof ParallelValue ? value.contents.components[index] : value;
}
