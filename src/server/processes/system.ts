/** The system calls that Node has no name for. */

import { Socket } from "node:net";
import { getSystemErrorName } from "node:util";
import koffi from "koffi";
import { StatusError } from "../../core/status.ts";

// From <sys/socket.h>, <sys/prctl.h>, <linux/capability.h> and <fcntl.h>.
const [AF_UNIX, SOCK_STREAM, SOCK_CLOEXEC] = [1, 1, 0x80000];
const [PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS] = [1, 4, 24, 38];
const CAP_DAC_OVERRIDE = 1;
const [F_SETFD, SIGKILL] = [2, 9];

type Argument = number | Uint8Array | null;

function loadLibc() {
  const program = koffi.load(null);
  return {
    syscall: program.func("long syscall(long, ...)"),
    prctl: program.func("int prctl(int, ...)"),
    fcntl: program.func("int fcntl(int, int, ...)"),
    socketpair: program.func("int socketpair(int, int, int, int *)"),
    execve: program.func("int execve(const char *, const char **, const char **)"),
  };
}

/** Not loaded on import, since MPI must configure koffi before any library is. */
let loaded: ReturnType<typeof loadLibc> | undefined;
const libc = () => (loaded ??= loadLibc());

const typed = (args: readonly Argument[]) =>
  args.flatMap((value) => [typeof value === "number" ? "long" : "void *", value]);

export function checked(name: string, result: number): number {
  if (result >= 0) return result;
  throw new StatusError("UNAVAILABLE", `${name} failed: ${getSystemErrorName(-koffi.errno())}`);
}

/** Gives -1 if it fails. */
export const syscall = (number: number, ...args: Argument[]): number =>
  Number(libc().syscall(number, ...typed(args)));

const prctl = (option: number, value: number) =>
  checked("prctl", libc().prctl(option, ...typed([value, 0, 0, 0])));

/** Other processes of the same user can then neither trace this one nor read its memory. */
export const hideMemory = (): unknown => prctl(PR_SET_DUMPABLE, 0);

export const dieWithParent = (): unknown => prctl(PR_SET_PDEATHSIG, SIGKILL);

export const gainNoPrivileges = (): unknown => prctl(PR_SET_NO_NEW_PRIVS, 1);

/**
 * Root's capabilities let it read any process's environment, Landlock or no. The processes that this
 * one starts will keep only that of opening files, whoever owns them. Other users have none to drop.
 */
export function withholdCapabilities(): void {
  for (let capability = 0; capability < 64; capability++)
    if (capability !== CAP_DAC_OVERRIDE)
      libc().prctl(PR_CAPBSET_DROP, ...typed([capability, 0, 0, 0]));
}

export function socketPair(): [Socket, Socket] {
  const ends = new Int32Array(2);
  checked("socketpair", libc().socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
  // One end is for another process, so this one must not start to read it.
  const [own, other] = [true, false].map((readable, at) =>
    new Socket({ fd: ends[at], readable, writable: true }).on("error", () => {}),
  );
  return [own, other];
}

/** Runs this program again in this process, with the calling thread's rights. */
export function execAgain(env: NodeJS.ProcessEnv, keptDescriptors: readonly number[]): void {
  for (const descriptor of keptDescriptors) libc().fcntl(descriptor, F_SETFD, "int", 0);
  const args = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const pairs = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  checked("execve", libc().execve(process.execPath, [...args, null], [...pairs, null]));
}
