/** The MPI job that this task is part of. */

import { StatusError } from "../../core/status.ts";
import { MPI_THREAD_SERIALIZED } from "./abi.ts";
import { Mpi } from "./library.ts";
import { Messages } from "./messages.ts";

/** Room for a host name and a public key. */
const noteBytes = 512;
/** The standard promises no more. */
const mostTags = 32_768;
/** One for the pieces that are merged or passed on, and one for the results. */
const tagsATransfer = 2;

/** The variable in which each launcher says how many it started, and what to do about it. */
const launchers = {
  OMPI_COMM_WORLD_SIZE:
    "this is Open MPI's mpiexec, so --mpi-library must name its own libmpi.so.40",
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
  readonly mpi: Mpi;
  readonly messages: Messages;
  readonly rank: number;
  readonly size: number;
  /** Whether a thread is inside MPI, which would keep the process from exiting. */
  isBusy = false;
  private readonly freeTags: number[] = [];
  private tagsMade = 0;

  constructor(library: string | undefined, onFailure: (error: unknown) => void) {
    const mpi = new Mpi(library);
    if (mpi.ask("MPI_Init_thread", null, null, MPI_THREAD_SERIALIZED) < MPI_THREAD_SERIALIZED)
      throw new StatusError(
        "FAILED_PRECONDITION",
        "this MPI was built without support for threads",
      );
    this.mpi = mpi;
    this.messages = new Messages(mpi, onFailure);
    this.rank = mpi.ask("MPI_Comm_rank", mpi.handles.MPI_COMM_WORLD);
    this.size = mpi.ask("MPI_Comm_size", mpi.handles.MPI_COMM_WORLD);
    if (this.size === 1) requireLaunchedAlone();
  }

  /** Gives every task's note. It blocks, and so is for the start of a job. */
  share<Note>(note: Note): Note[] {
    const { MPI_BYTE, MPI_COMM_WORLD } = this.mpi.handles;
    const own = Buffer.alloc(noteBytes, " ");
    const all = Buffer.alloc(noteBytes * this.size);
    own.write(JSON.stringify(note));
    const each = [noteBytes, MPI_BYTE];
    this.mpi.call("MPI_Allgather", own, ...each, all, ...each, MPI_COMM_WORLD);
    return Array.from({ length: this.size }, (_, task) =>
      JSON.parse(all.toString("utf8", task * noteBytes, (task + 1) * noteBytes)),
    );
  }

  /** While `use` lasts, no other transfer to this task has the tags that begin at `first`. */
  async withTags(use: (first: number) => Promise<void>): Promise<void> {
    if (this.freeTags.length === 0 && this.tagsMade === mostTags) {
      const message = `a task can have at most ${mostTags / tagsATransfer} buckets under way`;
      throw new StatusError("RESOURCE_EXHAUSTED", message);
    }
    const first = this.freeTags.pop() ?? this.tagsMade;
    this.tagsMade = Math.max(this.tagsMade, first + tagsATransfer);
    return use(first).finally(() => this.freeTags.push(first));
  }

  async finalize(): Promise<void> {
    this.isBusy = true;
    await this.mpi.finalize();
    this.isBusy = false;
  }
}
