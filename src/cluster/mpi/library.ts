/** Finds an MPI library, and calls it. */

import koffi, { type KoffiFunc } from "koffi";
import { StatusError } from "../../core/status.ts";
import { type Abi, abiOf, type HandleName, handles, parameters } from "./abi.ts";

type Name = keyof typeof parameters;
type Argument = number | ArrayBufferView | null;

interface Bound {
  readonly abi: Abi;
  readonly handles: Readonly<Record<HandleName, number>>;
  readonly functions: Readonly<Record<Name, KoffiFunc<(...args: Argument[]) => number>>>;
  readonly yieldCore: () => void;
}

/** Debian's name, and then that of MPICH itself, Intel MPI and MVAPICH. */
const mpichNames = ["libmpich.so.12", "libmpi.so.12"];
const openMpiName = "libmpi.so.40";

/** A library must be of the same kind as the launcher. */
const usualNames = (): string[] =>
  "OMPI_COMM_WORLD_SIZE" in process.env ? [openMpiName] : [...mpichNames, openMpiName];

const settings = {
  // UCX and Open MPI would take SIGHUP and the signals that V8 relies on.
  UCX_ERROR_SIGNALS: "",
  UCX_DEBUG_SIGNO: "0",
  OMPI_MCA_opal_signal: "",
  // With UCX 1.13's hooks on `mmap` and `brk`, V8 crashes in about one launch of 30.
  UCX_MEM_EVENTS: "no",
  // Open MPI's vector code saturates sums of small integers, which must wrap.
  OMPI_MCA_op: "^avx",
};

function bind(path: string): Bound {
  const library = koffi.load(path, { global: true });
  const abi = abiOf(library);
  const values = Object.keys(handles).map((name) => [
    name,
    abi.handle(name as HandleName, library),
  ]);
  const functions = Object.entries(parameters).map(([name, types]) => [
    name,
    library.func(`int ${name}(${types.replaceAll("handle", abi.handleType)})`),
  ]);
  // The C library's, which MPI's depends on.
  const sleep = library.func("int usleep(uint32_t)");
  return {
    abi,
    handles: Object.fromEntries(values),
    functions: Object.fromEntries(functions),
    // Tasks may be scheduled as separate groups, between which `sched_yield` does nothing.
    yieldCore: () => sleep(1),
  };
}

function load(names: readonly string[]): Bound {
  for (const [name, value] of Object.entries(settings)) process.env[name] ??= value;
  // The defaults are far below what C code expects.
  koffi.config({ sync_stack_size: 4 << 20, async_stack_size: 4 << 20 });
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
    `--cluster mpi needs MPICH or Open MPI, but cannot load ${names.join(" or ")} (${causes[0]}); install one with \`apt-get install mpich\` or from conda-forge, or name its library with --mpi-library`,
  );
}

/** By default MPI ends the job at an error, but an installation can choose otherwise. */
function check(name: Name, code: number): void {
  if (code !== 0) throw new StatusError("INTERNAL", `${name} failed with code ${code}`);
}

export class Mpi {
  readonly abi: Abi;
  readonly handles: Bound["handles"];
  readonly yieldCore: () => void;
  private readonly functions: Bound["functions"];

  constructor(path?: string) {
    const bound = load(path === undefined ? usualNames() : [path]);
    ({ abi: this.abi, handles: this.handles, functions: this.functions } = bound);
    this.yieldCore = bound.yieldCore;
  }

  call(name: Name, ...args: Argument[]): void {
    check(name, this.functions[name](...args));
  }

  /** For a function that writes an integer through its last argument. */
  ask(name: Name, ...args: Argument[]): number {
    const result = new Int32Array(1);
    this.call(name, ...args, result);
    return result[0];
  }

  /** Off the event loop, since it waits for the other tasks. */
  finalize(): Promise<void> {
    return new Promise((resolve) => this.functions.MPI_Finalize.async(() => resolve()));
  }
}
