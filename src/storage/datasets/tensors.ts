/** Copies an element's bytes into tensors. */

import { releaseAll } from "../../core/counted.ts";
import type { KnownSpec, TensorSpec } from "../../core/spec.ts";
import type { DeviceBuffer } from "../../devices/device.ts";
import type { LogicalDevice } from "../../runtime/delegate.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { allocate } from "../../runtime/transfer.ts";
import { type Element, type Pass, piecesOf } from "./dataset.ts";

/** A device takes one long write faster than many short ones. It is empty at every `await`. */
const staging = new Uint8Array(1 << 18);

export const specsOf = (components: readonly TensorSpec[], { shapes }: Element): KnownSpec[] =>
  components.map(({ dtype }, at) => ({ dtype, shape: shapes[at] }));

async function fill(pass: Pass, buffer: DeviceBuffer, pieces: Iterable<Uint8Array>): Promise<void> {
  let [written, staged] = [0, 0];
  for (let piece of pieces) {
    while (staged + piece.length >= staging.length) {
      const head = piece.subarray(0, staging.length - staged);
      if (staged > 0) staging.set(head, staged);
      buffer.write(written, staged > 0 ? staging : head);
      [written, staged, piece] = [written + staging.length, 0, piece.subarray(head.length)];
      await pass.pause();
    }
    staging.set(piece, staged);
    staged += piece.length;
  }
  if (staged > 0) buffer.write(written, staging.subarray(0, staged));
}

/** The caller owns them. */
export async function tensorsOf(
  eager: EagerContext,
  pass: Pass,
  element: Element,
  specs: readonly KnownSpec[],
  target?: LogicalDevice,
): Promise<Handle[]> {
  const tensors: Handle[] = [];
  try {
    for (const [at, spec] of specs.entries()) {
      const [tensor, { buffer }] = allocate(eager, spec, target);
      tensors.push(tensor);
      await fill(pass, buffer, piecesOf(element, at));
    }
    return tensors;
  } catch (error) {
    releaseAll(tensors);
    throw error;
  }
}
