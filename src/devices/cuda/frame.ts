/**
 * The block of device memory that starts each run of a plan: the table of its buffers, then its
 * scalar parameters, then the records of its checks. One copy sets it all.
 */

import type { Plan } from "../../compiler/plan.ts";
import { dataView, writeElement } from "../../core/host-tensor.ts";
import { isScalar } from "../../core/scalar.ts";
import type { CheckFailure, Launch } from "../device.ts";
import { type BufferRef, checkRecordBytes } from "../gpu/dispatch.ts";
import type { CudaBuffer } from "./memory.ts";

const firstSlots = ["arena", "constants", "checks", "scratch"];
/** Room for a complex128. */
const scalarBytes = 16;

export class Frame {
  readonly checksAt: number;
  readonly bytes: number;
  private readonly scalarsAt: number;

  constructor(private readonly plan: Plan) {
    const parameters = plan.parameterDTypes.length;
    this.scalarsAt = 8 * (firstSlots.length + parameters + plan.resultBytes.length);
    this.checksAt = this.scalarsAt + parameters * scalarBytes;
    this.bytes = this.checksAt + plan.checks.length * checkRecordBytes;
  }

  slotOf({ space, index }: BufferRef): number {
    if (space === "parameter") return firstSlots.length + index;
    if (space === "result") return firstSlots.length + this.plan.parameterDTypes.length + index;
    return firstSlots.indexOf(space);
  }

  /** The contents for one run, if it lies at `own`. Also gives the address in each slot. */
  fill(
    { parameters, results, arena }: Launch,
    own: bigint,
    constants: bigint,
    scratch: bigint,
  ): [Uint8Array, bigint[]] {
    const bytes = new Uint8Array(this.bytes);
    const view = dataView(bytes);
    const given = [...parameters, ...results].map((each, index) => {
      if (!isScalar(each)) return (each as CudaBuffer).address;
      const at = this.scalarsAt + index * scalarBytes;
      writeElement(view, at, this.plan.parameterDTypes[index], each);
      return own + BigInt(at);
    });
    const table = [
      (arena as CudaBuffer).address,
      constants,
      own + BigInt(this.checksAt),
      scratch,
      ...given,
    ];
    for (const [slot, address] of table.entries()) view.setBigUint64(8 * slot, address, true);
    return [bytes, table];
  }

  /** From the bytes that follow `checksAt`. */
  failuresIn(records: Uint8Array): CheckFailure[] {
    const view = dataView(records);
    return this.plan.checks.flatMap((_, check) => {
      const at = check * checkRecordBytes;
      return view.getBigInt64(at, true) ? [{ check, index: view.getBigInt64(at + 8, true) }] : [];
    });
  }
}
