/** `tensorwire serve`: the only place that listens. */

import { availableParallelism } from "node:os";
import type { Server as TlsServer } from "node:tls";
import { Command, Option } from "commander";
import { levels } from "pino";
import type { Job, JobOptions } from "../cluster/job.ts";
import { passNames } from "../graph/optimizer.ts";
import { defaultMemoryLimit } from "../runtime/memory-account.ts";
import { copyPolicies, fallbackPolicies } from "../runtime/run-context.ts";
import { defaultQueueDelay } from "../runtime/work-queue.ts";
import type { AppOptions } from "../server/app.ts";
import { limitsFrom } from "../server/limits.ts";
import { loggerFor, openServer } from "../server/open.ts";
import { defaultPauseAfter } from "../server/session/sessions.ts";
import type { Service, Settings } from "../server/settings.ts";
import { Tokens } from "../server/tenants/tokens.ts";
import {
  cannotListen,
  joinCluster,
  readCertificate,
  requireLoopback,
  type TlsFlags,
} from "./listening.ts";
import {
  byteSize,
  commaList,
  deviceFlags,
  flag,
  models,
  origins,
  someOf,
  wholeNumber,
} from "./options.ts";
import { reloadCredentials, stopOnSignals } from "./signals.ts";

interface ServeFlags extends Settings, TlsFlags, JobOptions {
  readonly port: number;
  readonly token?: string;
  readonly cluster?: "mpi";
  readonly exitWithStdin?: boolean;
}

/** The tasks on one machine share its ports, cores and memory. */
function shareMachine(flags: ServeFlags, { neighbours, world }: Job): ServeFlags {
  return {
    threads: Math.max(1, Math.floor(availableParallelism() / neighbours.length)),
    memoryLimit: Math.floor(defaultMemoryLimit() / neighbours.length),
    ...flags,
    port: flags.port && flags.port + neighbours.indexOf(world.rank),
  };
}

async function inOneProcess(settings: Settings, options: AppOptions): Promise<Service> {
  const app = await openServer(settings, options);
  return {
    log: app.log,
    listen: (host, port) => app.listen({ host, port }),
    setCertificate: (fresh) => (app.server as unknown as TlsServer).setSecureContext(fresh),
    drain: (seconds) => app.drain(seconds),
    close: () => app.close(),
  };
}

async function serve({ token, ...given }: ServeFlags): Promise<void> {
  // The title takes the place of the arguments in `ps`.
  if (token !== undefined) process.title = "tensorwire serve";
  const tokens = new Tokens(token, given.tokensFile);
  if (!tokens.areNeeded) await requireLoopback(given.host);
  const certificate = readCertificate(given);
  const job = given.cluster && (await joinCluster(given));
  const flags = job ? shareMachine(given, job) : given;
  const { host, port, tokensFile, tlsKey } = flags;
  const logger = loggerFor(flags).child(job ? { task: job.world.rank } : {});
  const secrets = [tokensFile, tlsKey].filter((file) => file !== undefined);
  // A task's MPI belongs to one process.
  const service =
    tokensFile === undefined || job
      ? await inOneProcess(flags, { tokens, certificate, logger, job })
      : await (await import("../server/processes/front/front.ts")).openFront(flags, {
          tokens,
          certificate,
          secrets,
          logger,
        });
  await job?.connect(host);
  const url = await service.listen(host, port).catch(async (error) => {
    await service.close();
    return cannotListen(`${host}:${port}`, error);
  });
  stopOnSignals(service, flags, job);
  reloadCredentials(service, tokens, flags);
  // Logs go to standard error, so a parent process can learn the address from this one line.
  const name = job ? `tensorwire task ${job.world.rank} of ${job.world.size}` : "tensorwire";
  console.log(`${name} is listening on ${url}`);
}

export function serveCommand(): Command {
  const { maxSessions, maxHandles, maxRequests, maxCompiles, maxGraphOps } = limitsFrom();
  const count = (name: string, description: string, absent: number, most = 1e9) =>
    flag(`${name} <count>`, description).default(absent).argParser(wholeNumber(1, most));
  const options = [
    flag("--host <address>", "the address to listen on").default("127.0.0.1"),
    flag("--port <number>", "the port; 0 picks a free one")
      .default(7420)
      .argParser(wholeNumber(0, 65535)),
    flag("--token <secret>", "require this bearer token"),
    flag("--tokens-file <path>", "lines of `TENANT TOKEN`, read again when it changes"),
    flag("--tls-cert <path>", "serve HTTPS with this PEM certificate chain"),
    flag("--tls-key <path>", "the certificate's PEM key"),
    flag("--cors-origin <origin>", "let pages from this origin call; repeatable").argParser(
      origins,
    ),
    ...deviceFlags(),
    flag("--copies <policy>", "for an input on another device than its op")
      .default("silent")
      .choices(copyPolicies),
    flag("--fallback <policy>", "for an op or dtype that its device lacks")
      .default("cpu")
      .choices(fallbackPolicies),
    flag(
      "--memory-limit <size>",
      "tensor memory for all sessions (default: 3/4 of the machine's)",
    ).argParser(byteSize),
    flag(
      "--session-memory-limit <size>",
      "tensor memory for each session, as 512M or 4G",
    ).argParser(byteSize),
    flag("--tenant-memory-limit <size>", "tensor memory for each tenant").argParser(byteSize),
    count("--max-sessions", "open sessions for each tenant", maxSessions),
    count("--max-handles", "tensors and traced ops for each tenant", maxHandles, 16e6),
    count(
      "--max-requests",
      "calls with no session, running or waiting, for each tenant",
      maxRequests,
    ),
    count("--max-compiles", "graphs compiled in an hour, for each tenant", maxCompiles),
    count(
      "--max-graph-ops",
      "ops in a function, with its calls written out",
      maxGraphOps,
      maxGraphOps,
    ),
    flag("--drain-timeout <seconds>", "how long busy sessions may go on after SIGTERM")
      .default(20)
      .argParser(wholeNumber(0, 86_400)),
    flag("--pause-after <seconds>", "a client's silence after which its work is paused")
      .default(defaultPauseAfter)
      .argParser(wholeNumber(1, 1e9)),
    flag("--worker-idle <seconds>", "how long a tenant's process lasts once it holds nothing")
      .default(30)
      .argParser(wholeNumber(1, 1e9)),
    flag("--queue-delay <ms>", "the silence after which a session's queued work starts unasked")
      .default(defaultQueueDelay)
      .argParser(wholeNumber(1, 3_600_000)),
    flag("--storage <uri>", "a folder or URI that clients may use; repeatable").argParser(
      commaList,
    ),
    flag("--storage-cache <size>", "memory for blocks of remote files (default: 256M)").argParser(
      byteSize,
    ),
    flag(
      "--storage-staleness <seconds>",
      "drop cached blocks of this age (default: never)",
    ).argParser(wholeNumber(0, 1e9)),
    flag("--model <name=uri>", "serve this ONNX model under a name; repeatable").argParser(models),
    flag("--plugin <file>", "load a JavaScript plugin; repeatable").argParser(commaList),
    flag(
      "--disable-pass <name>",
      `switch off one of ${passNames.join(", ")}; repeatable`,
    ).argParser(someOf(passNames)),
    flag("--cluster <kind>", "be one task of the cluster that mpiexec launches").choices(["mpi"]),
    flag("--cluster-key-file <path>", "a secret by which the tasks know each other"),
    flag("--mpi-library <path>", "MPICH's or Open MPI's shared library (default: the system's)"),
    flag("--log-level <level>", "the least level to log")
      .default("info")
      .choices([...Object.keys(levels.values), "silent"]),
    // An SDK's private server must end with its parent, however the parent ends.
    new Option("--exit-with-stdin").hideHelp(),
    new Option("--landlock <version>").argParser(wholeNumber(0, 1000)).hideHelp(),
  ];
  return options
    .reduce((command, option) => command.addOption(option), new Command("serve"))
    .description("run the server")
    .action(serve);
}
