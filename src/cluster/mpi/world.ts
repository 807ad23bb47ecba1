/** The MPI job that this task is part of. */

import { StatusError } from "../../core/status.ts";
import { Communicator } from "./communicator.ts";
import { constants, Mpi } from "./library.ts";

const { MPI_BYTE, MPI_COMM_WORLD, MPI_THREAD_SERIALIZED } = constants;

/** Room for a host name and a key. */
const noteBytes = 512;

/** The variable in which each launcher says how many it started, and what to do about it. */
const launchers = {
  OMPI_COMM_WORLD_SIZE:
    "this is Open MPI's mpiexec; use MPICH's, which Debian also calls mpiexec.mpich",
  PMI_SIZE:
    "this MPI library cannot talk to this mpiexec. Ubuntu 24.04's mpich package has that fault; install MPICH from conda-forge or from source, and use its mpiexec, with its libmpi.so.12 as --mpi-library",
  SLURM_STEP_NUM_TASKS: "this MPI library cannot talk to srun; try srun --mpi=pmi2, or mpiexec",
};

/** Under a launcher that its library does not understand, each process believes that it is alone. */
function requireLaunchedAlone(): void {
  const [name, advice] = Object.entries(launchers).find(([name]) => name in process.env) ?? [];
  const launched = Number(name && process.env[name]);
  if (!(launched > 1)) return;
  const fact = `${launched} tasks were launched, but MPI made each a cluster of one`;
  throw new StatusError("FAILED_PRECONDITION", `${fact}: ${advice}`);
}

export class World {
  readonly rank: number;
  readonly size: number;
  /** Whether a thread is inside MPI, which would keep the process from exiting. */
  isBusy = false;
  private readonly mpi: Mpi;
  private readonly group: number;
  private nextTurn = 0;
  private readonly waiting = new Map<number, () => void>();

  constructor(
    library: string | undefined,
    /** After a failure the tasks are out of step for good. */
    private readonly onFailure: (error: unknown) => void,
  ) {
    const mpi = new Mpi(library);
    if (mpi.ask("MPI_Init_thread", null, null, MPI_THREAD_SERIALIZED) < MPI_THREAD_SERIALIZED)
      throw new StatusError(
        "FAILED_PRECONDITION",
        "this MPI was built without support for threads",
      );
    this.mpi = mpi;
    this.rank = mpi.ask("MPI_Comm_rank", MPI_COMM_WORLD);
    this.size = mpi.ask("MPI_Comm_size", MPI_COMM_WORLD);
    this.group = mpi.ask("MPI_Comm_group", MPI_COMM_WORLD);
    if (this.size === 1) requireLaunchedAlone();
  }

  /** Gives every task's note. It blocks, and so is for the start of a job. */
  share<Note>(note: Note): Note[] {
    const own = Buffer.alloc(noteBytes, " ");
    const all = Buffer.alloc(noteBytes * this.size);
    own.write(JSON.stringify(note));
    this.mpi.call(
      "MPI_Allgather",
      own,
      noteBytes,
      MPI_BYTE,
      all,
      noteBytes,
      MPI_BYTE,
      MPI_COMM_WORLD,
    );
    return Array.from({ length: this.size }, (_, task) =>
      JSON.parse(all.toString("utf8", task * noteBytes, (task + 1) * noteBytes)),
    );
  }

  /**
   * MPI matches collectives by their order alone, so each task takes its turns as the coordinator
   * numbered them. `tasks` is in ascending order.
   */
  async inTurn(
    turn: number,
    tasks: readonly number[],
    work: (communicator: Communicator) => Promise<void>,
  ): Promise<void> {
    if (turn > this.nextTurn) await new Promise<void>((resolve) => this.waiting.set(turn, resolve));
    this.isBusy = true;
    try {
      await this.among(tasks, (handle) => work(new Communicator(this.mpi, handle, tasks)));
    } catch (error) {
      this.onFailure(error);
      throw error;
    } finally {
      this.isBusy = false;
    }
    this.waiting.get(++this.nextTurn)?.();
    this.waiting.delete(this.nextTurn);
  }

  async finalize(): Promise<void> {
    this.isBusy = true;
    await this.mpi.wait("MPI_Finalize");
    this.isBusy = false;
  }

  /** MPICH has room for about 2,000 communicators, so none is kept. */
  private async among(
    tasks: readonly number[],
    work: (handle: number) => Promise<void>,
  ): Promise<void> {
    const { mpi } = this;
    if (tasks.length === this.size) return work(MPI_COMM_WORLD);
    const group = mpi.ask("MPI_Group_incl", this.group, tasks.length, Int32Array.from(tasks));
    const handle = new Int32Array(1);
    await mpi.wait("MPI_Comm_create_group", MPI_COMM_WORLD, group, 0, handle);
    await work(handle[0]);
    await mpi.wait("MPI_Comm_free", handle);
    mpi.call("MPI_Group_free", Int32Array.of(group));
  }
}
