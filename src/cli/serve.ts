/** `tensorwire serve`: the only place that listens. */

import { availableParallelism } from "node:os";
import { Command, Option } from "commander";
import { destination, levels, pino } from "pino";
import type { Job } from "../cluster/job.ts";
import { backendsBeside } from "../devices/backends.ts";
import { CpuDevice } from "../devices/cpu/device.ts";
import { type PassName, passNames } from "../graph/optimizer.ts";
import { defaultMemoryLimit } from "../runtime/memory-account.ts";
import { ProgramStore } from "../runtime/planning/program-store.ts";
import { WorkerPool } from "../runtime/planning/worker-pool.ts";
import { copyPolicies, fallbackPolicies, type Policies } from "../runtime/run-context.ts";
import { defaultQueueDelay } from "../runtime/work-queue.ts";
import { buildApp } from "../server/app.ts";
import { type Limits, limitsFrom } from "../server/limits.ts";
import { Plugins } from "../server/plugins/plugins.ts";
import type { NamedModel } from "../server/serving/models.ts";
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
  cpuOptions,
  type DeviceFlags,
  deviceFlags,
  flag,
  models,
  origins,
  someOf,
  wholeNumber,
} from "./options.ts";
import { reloadCredentials, stopOnSignals } from "./signals.ts";

interface ServeFlags extends DeviceFlags, Policies, TlsFlags, Partial<Limits> {
  readonly host: string;
  readonly port: number;
  readonly token?: string;
  readonly corsOrigin?: string[];
  readonly tokensFile?: string;
  readonly drainTimeout: number;
  readonly queueDelay: number;
  readonly storage?: string[];
  readonly storageCache?: number;
  readonly storageStaleness?: number;
  readonly model?: NamedModel[];
  readonly plugin?: string[];
  readonly disablePass?: PassName[];
  readonly cluster?: "mpi";
  readonly mpiLibrary?: string;
  readonly logLevel: string;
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

async function serve(given: ServeFlags): Promise<void> {
  const tokens = new Tokens(given.token, given.tokensFile);
  if (!tokens.areNeeded) await requireLoopback(given.host);
  const certificate = readCertificate(given);
  const job = given.cluster && (await joinCluster(given));
  const flags = job ? shareMachine(given, job) : given;
  const { host, port } = flags;
  // Node attaches a request that it cannot parse to the error, headers and all.
  const logger = pino(
    { level: flags.logLevel, redact: ["err.rawPacket"] },
    destination(process.stderr.fd),
  ).child(job ? { task: job.world.rank } : {});
  const device = await CpuDevice.open(cpuOptions(flags));
  if (device.disk.problem)
    logger.warn(`kernels will not outlast this process: ${device.disk.problem}`);
  const plugins = await Plugins.load(flags.plugin ?? []);
  const backends = backendsBeside(device, flags);
  const app = await buildApp(device, {
    planning: { workers: new WorkerPool(), store: new ProgramStore(flags.cacheDir) },
    ...flags,
    backends,
    tokens,
    certificate,
    plugins,
    logger,
    job,
  });
  await job?.connect(host);
  const url = await app
    .listen({ host, port })
    .catch((error) => cannotListen(`${host}:${port}`, error));
  stopOnSignals(app, flags, job);
  reloadCredentials(app, tokens, flags);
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
    count("--max-requests", "running ops with no session, for each tenant", maxRequests),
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
    flag("--mpi-library <path>", "MPICH's shared library (default: the system's)"),
    flag("--log-level <level>", "the least level to log")
      .default("info")
      .choices([...Object.keys(levels.values), "silent"]),
    // An SDK's private server must end with its parent, however the parent ends.
    new Option("--exit-with-stdin").hideHelp(),
  ];
  return options
    .reduce((command, option) => command.addOption(option), new Command("serve"))
    .description("run the server")
    .action(serve);
}
