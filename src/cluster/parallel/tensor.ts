/** The values of a parallel tensor: one for each component of its device. */

import { sameShape } from "../../core/shape.ts";
import { byteSize } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { Breath } from "../../runtime/breath.ts";
import { type Computed, Resident, releaseValues } from "../../runtime/delegate.ts";
import type { Errand } from "../../runtime/errand.ts";
import type { Storage } from "../../runtime/memory-account.ts";
import { stored } from "../../runtime/mirrors.ts";

const chunkBytes = 4 << 20;

async function haveSameBytes(a: Storage, b: Storage, bytes: number): Promise<boolean> {
  const breath = new Breath();
  for (let offset = 0; a !== b && offset < bytes; offset += chunkBytes) {
    const length = Math.min(chunkBytes, bytes - offset);
    const [x, y] = [await a.buffer.read(offset, length), await b.buffer.read(offset, length)];
    if (Buffer.compare(x, y) !== 0) return false;
    await breath.takeIfDue();
  }
  return true;
}

const differing = (): StatusError =>
  new StatusError(
    "UNIMPLEMENTED",
    "the components of a parallel tensor differ, so it has no one value; unpack or all-reduce it",
  );

export class ParallelValue extends Resident {
  /** Takes over the components' references. */
  constructor(
    readonly device: string,
    override readonly components: readonly (Computed & { readonly device: string })[],
  ) {
    super();
  }

  /** Replicated weights and all-reduced values have one value, and so can be read and saved. */
  async copyOut(_: unknown, errand: Errand): Promise<Storage> {
    const [first, ...rest] = this.components;
    if (!rest.every(({ shape }) => sameShape(shape, first.shape))) throw differing();
    const copy = await stored(first, errand);
    try {
      for (const component of rest) {
        const other = await stored(component, errand);
        const same = haveSameBytes(copy, other, byteSize(first));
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
