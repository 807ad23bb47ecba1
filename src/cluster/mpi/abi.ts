/** The two binary interfaces that MPI libraries have, as far as they are used. */

import koffi, { type LibraryHandle } from "koffi";

/** Each handle's value in MPICH, and the symbol whose address it is in Open MPI. */
export const handles = {
  MPI_COMM_WORLD: [0x44000000, "ompi_mpi_comm_world"],
  MPI_BYTE: [0x4c00010d, "ompi_mpi_byte"],
  MPI_INT8_T: [0x4c000137, "ompi_mpi_int8_t"],
  MPI_INT16_T: [0x4c000238, "ompi_mpi_int16_t"],
  MPI_INT32_T: [0x4c000439, "ompi_mpi_int32_t"],
  MPI_INT64_T: [0x4c00083a, "ompi_mpi_int64_t"],
  MPI_UINT8_T: [0x4c00013b, "ompi_mpi_uint8_t"],
  MPI_UINT16_T: [0x4c00023c, "ompi_mpi_uint16_t"],
  MPI_UINT32_T: [0x4c00043d, "ompi_mpi_uint32_t"],
  MPI_UINT64_T: [0x4c00083e, "ompi_mpi_uint64_t"],
  MPI_FLOAT: [0x4c00040a, "ompi_mpi_float"],
  MPI_DOUBLE: [0x4c00080b, "ompi_mpi_double"],
  MPI_C_FLOAT_COMPLEX: [0x4c000840, "ompi_mpi_c_float_complex"],
  MPI_C_DOUBLE_COMPLEX: [0x4c001041, "ompi_mpi_c_double_complex"],
  MPI_MAX: [0x58000001, "ompi_mpi_op_max"],
  MPI_MIN: [0x58000002, "ompi_mpi_op_min"],
  MPI_SUM: [0x58000003, "ompi_mpi_op_sum"],
  MPI_PROD: [0x58000004, "ompi_mpi_op_prod"],
} as const;

export type HandleName = keyof typeof handles;

/** The same in both. */
export const MPI_THREAD_SERIALIZED = 2;

/** A tensor's buffer is passed as its address, and anything else as a typed array. */
export const parameters = {
  MPI_Init_thread: "void *, void *, int, int *",
  MPI_Finalize: "",
  MPI_Comm_rank: "handle, int *",
  MPI_Comm_size: "handle, int *",
  MPI_Allgather: "const void *, int, handle, void *, int, handle, handle",
  MPI_Isend: "uintptr_t, int, handle, int, int, handle, void *",
  MPI_Irecv: "uintptr_t, int, handle, int, int, handle, void *",
  MPI_Testall: "int, void *, int *, uintptr_t",
  MPI_Reduce_local: "uintptr_t, uintptr_t, int, handle, handle",
} as const;

export interface Abi {
  readonly handleType: "int" | "uintptr_t";
  readonly handleBytes: number;
  readonly statusesIgnore: number;
  handle(name: HandleName, library: LibraryHandle): number;
}

/** Intel MPI, MVAPICH and Cray's MPI have it too. */
export const mpich: Abi = {
  handleType: "int",
  handleBytes: 4,
  statusesIgnore: 1,
  handle: (name) => handles[name][0],
};

export const openMpi: Abi = {
  handleType: "uintptr_t",
  handleBytes: 8,
  statusesIgnore: 0,
  handle: (name, library) => Number(koffi.address(library.symbol(handles[name][1]))),
};

export function abiOf(library: LibraryHandle): Abi {
  try {
    openMpi.handle("MPI_COMM_WORLD", library);
    return openMpi;
  } catch {
    return mpich;
  }
}
