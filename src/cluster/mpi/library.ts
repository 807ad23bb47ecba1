/** The part of MPI that is used, in MPICH's ABI. Its handles are integers with fixed values. */

import koffi, { type KoffiFunc } from "koffi";
import { StatusError } from "../../core/status.ts";

export const constants = {
  MPI_COMM_WORLD: 0x44000000,
  MPI_THREAD_SERIALIZED: 2,
  MPI_BYTE: 0x4c00010d,
  MPI_INT8_T: 0x4c000137,
  MPI_INT16_T: 0x4c000238,
  MPI_INT32_T: 0x4c000439,
  MPI_INT64_T: 0x4c00083a,
  MPI_UINT8_T: 0x4c00013b,
  MPI_UINT16_T: 0x4c00023c,
  MPI_UINT32_T: 0x4c00043d,
  MPI_UINT64_T: 0x4c00083e,
  MPI_FLOAT: 0x4c00040a,
  MPI_DOUBLE: 0x4c00080b,
  MPI_C_FLOAT_COMPLEX: 0x4c000840,
  MPI_C_DOUBLE_COMPLEX: 0x4c001041,
  MPI_MAX: 0x58000001,
  MPI_MIN: 0x58000002,
  MPI_SUM: 0x58000003,
  MPI_PROD: 0x58000004,
} as const;

/** A tensor's buffer is passed as its address, and anything else as a typed array. */
export const parameters = {
  MPI_Init_thread: "void *, void *, int, int *",
  MPI_Finalize: "",
  MPI_Comm_rank: "int, int *",
  MPI_Comm_size: "int, int *",
  MPI_Comm_group: "int, int *",
  MPI_Comm_create_group: "int, int, int, int *",
  MPI_Comm_free: "int *",
  MPI_Group_incl: "int, int, const int *, int *",
  MPI_Group_free: "int *",
  MPI_Type_contiguous: "int, int, int *",
  MPI_Type_commit: "int *",
  MPI_Type_free: "int *",
  MPI_Allgather: "const void *, int, int, void *, int, int, int",
  MPI_Allgatherv: "uintptr_t, int, int, uintptr_t, const int *, const int *, int, int",
  MPI_Allreduce: "uintptr_t, uintptr_t, int, int, int, int",
  MPI_Bcast: "uintptr_t, int, int, int, int",
} as const;

type Name = keyof typeof parameters;
type Argument = number | ArrayBufferView | null;
type Functions = Record<Name, KoffiFunc<(...args: Argument[]) => number>>;

/** Debian's name, and then that of MPICH itself, Intel MPI and MVAPICH. */
const libraryNames = ["libmpich.so.12", "libmpi.so.12"];

function bind(path: string): Functions {
  const library = koffi.load(path, { global: true });
  const bound = Object.entries(parameters).map(([name, types]) => [
    name,
    library.func(`int ${name}(${types})`),
  ]);
  return Object.fromEntries(bound);
}

function load(names: readonly string[]): Functions {
  // UCX, which MPICH may be built on, would take SIGHUP and the signals that V8 relies on.
  process.env.UCX_ERROR_SIGNALS ??= "";
  process.env.UCX_DEBUG_SIGNO ??= "0";
  // With UCX 1.13's hooks on `mmap` and `brk`, V8 crashes in about one launch of 30.
  process.env.UCX_MEM_EVENTS ??= "no";
  // The default of 128K is far below what C code expects.
  koffi.config({ async_stack_size: 4 << 20 });
  const causes: string[] = [];
  for (const name of names) {
    try {
      return bind(name);
    } catch (error) {
      causes.push((error as Error).message);
    }
  }
  throw new StatusError(
    "FAILED_PRECONDITION",
    `--cluster mpi needs MPICH, but cannot load ${names.join(" or ")} (${causes[0]}); install it with \`apt-get install mpich\` or from conda-forge, or name its library with --mpi-library`,
  );
}

/** By default MPI ends the job at an error, but an installation can choose otherwise. */
function check(name: Name, code: number): void {
  if (code !== 0) throw new StatusError("INTERNAL", `${name} failed with code ${code}`);
}

export class Mpi {
  private readonly functions: Functions;

  constructor(path?: string) {
    this.functions = load(path === undefined ? libraryNames : [path]);
  }

  /** For a call that does not wait for other tasks. */
  call(name: Name, ...args: Argument[]): void {
    check(name, this.functions[name](...args));
  }

  /** For one that writes an integer through its last argument. */
  ask(name: Name, ...args: Argument[]): number {
    const result = new Int32Array(1);
    this.call(name, ...args, result);
    return result[0];
  }

  /** Off the event loop. MPI polls as it waits, so the other tasks should be on their way. */
  async wait(name: Name, ...args: Argument[]): Promise<void> {
    const code = await new Promise<number>((resolve, reject) =>
      this.functions[name].async(...args, (error: Error | null, result: number) =>
        error ? reject(error) : resolve(result),
      ),
    );
    check(name, code);
  }
}
