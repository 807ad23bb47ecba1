/** MPI's collectives among some tasks, on buffers of the host. */

import { bytesOf, type DType } from "../../core/dtype.ts";
import { constants, type Mpi } from "./library.ts";

const { MPI_BYTE } = constants;

const datatypes: Partial<Record<DType, number>> = {
  int8: constants.MPI_INT8_T,
  int16: constants.MPI_INT16_T,
  int32: constants.MPI_INT32_T,
  int64: constants.MPI_INT64_T,
  uint8: constants.MPI_UINT8_T,
  uint16: constants.MPI_UINT16_T,
  uint32: constants.MPI_UINT32_T,
  uint64: constants.MPI_UINT64_T,
  float32: constants.MPI_FLOAT,
  float64: constants.MPI_DOUBLE,
  complex64: constants.MPI_C_FLOAT_COMPLEX,
  complex128: constants.MPI_C_DOUBLE_COMPLEX,
};

const operations = {
  sum: constants.MPI_SUM,
  prod: constants.MPI_PROD,
  min: constants.MPI_MIN,
  max: constants.MPI_MAX,
};

export type Merge = keyof typeof operations;

/** Counts are 32-bit, and MPI takes scratch memory in proportion to a call. */
const mostBytesACall = 256 << 20;

export const mostGatheredBytes = 2 ** 31 - 1;

export class Communicator {
  /** Counts the calls that carried tensors. */
  static calls = 0;

  constructor(
    private readonly mpi: Mpi,
    private readonly handle: number,
    private readonly tasks: readonly number[],
  ) {}

  async reduce(
    from: number,
    into: number,
    bytes: number,
    dtype: DType,
    merge: Merge,
  ): Promise<void> {
    for (let offset = 0; offset < bytes; offset += mostBytesACall) {
      const count = Math.min(mostBytesACall, bytes - offset) / bytesOf(dtype);
      const what = [count, datatypes[dtype] as number, operations[merge], this.handle];
      Communicator.calls++;
      await this.mpi.wait("MPI_Allreduce", from + offset, into + offset, ...what);
    }
  }

  async broadcast(address: number, bytes: number, sender: number): Promise<void> {
    const root = this.tasks.indexOf(sender);
    for (let offset = 0; offset < bytes; offset += mostBytesACall) {
      const count = Math.min(mostBytesACall, bytes - offset);
      Communicator.calls++;
      await this.mpi.wait("MPI_Bcast", address + offset, count, MPI_BYTE, root, this.handle);
    }
  }

  /**
   * Puts each member's part at its rank. `own` has the parts of this task's members, and `homes`
   * each member's task. A call carries one member of each task.
   */
  async gather(
    own: readonly number[],
    into: number,
    bytes: number,
    homes: readonly number[],
  ): Promise<void> {
    if (bytes === 0) return;
    const { mpi } = this;
    const ranks = this.tasks.map((task) =>
      homes.flatMap((home, rank) => (home === task ? [rank] : [])),
    );
    const part = Int32Array.of(mpi.ask("MPI_Type_contiguous", bytes, MPI_BYTE));
    mpi.call("MPI_Type_commit", part);
    for (let round = 0; ranks.some(({ length }) => round < length); round++) {
      const counts = Int32Array.from(ranks, ({ length }) => Number(round < length));
      const places = Int32Array.from(ranks, (each) => each[round] ?? 0);
      const sent = [own[round] ?? own[0], Number(round < own.length), part[0]];
      Communicator.calls++;
      await mpi.wait("MPI_Allgatherv", ...sent, into, counts, places, part[0], this.handle);
    }
    mpi.call("MPI_Type_free", part);
  }
}
