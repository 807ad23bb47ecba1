/** `tensorwire serve`: the only place that listens and handles signals. */

import { Command, Option } from "commander";
import { destination, levels, pino } from "pino";
import { StatusError } from "../core/status.ts";
import { backendsBeside } from "../devices/backends.ts";
import { CpuDevice } from "../devices/cpu/device.ts";
import { type PassName, passNames } from "../graph/optimizer.ts";
import { copyPolicies, fallbackPolicies, type Policies } from "../runtime/placer.ts";
import { buildApp } from "../server/app.ts";
import { Plugins } from "../server/plugins/plugins.ts";
import {
  byteSize,
  commaList,
  cpuOptions,
  type DeviceFlags,
  deviceFlags,
  flag,
  origins,
  someOf,
  wholeNumber,
} from "./options.ts";

interface ServeFlags extends DeviceFlags, Policies {
  readonly host: string;
  readonly port: number;
  readonly token?: string;
  readonly corsOrigin?: string[];
  readonly memoryLimit?: number;
  readonly sessionMemoryLimit?: number;
  readonly plugin?: string[];
  readonly disablePass?: PassName[];
  readonly logLevel: string;
  readonly exitWithStdin?: boolean;
}

async function serve(flags: ServeFlags): Promise<void> {
  const { host, port, token } = flags;
  if (token?.trim() === "")
    throw new StatusError("INVALID_ARGUMENT", "the token is empty; give one, or unset it");
  const logger = pino({ level: flags.logLevel }, destination(process.stderr.fd));
  const device = await CpuDevice.open(cpuOptions(flags));
  if (device.disk.problem)
    logger.warn(`kernels will not outlast this process: ${device.disk.problem}`);
  const plugins = await Plugins.load(flags.plugin ?? []);
  const backends = backendsBeside(device, flags);
  const app = await buildApp(device, { ...flags, backends, token: token?.trim(), plugins, logger });
  const url = await app.listen({ host, port }).catch((error: NodeJS.ErrnoException) => {
    const cause =
      error.code === "EADDRINUSE"
        ? "the port is in use; choose another with --port"
        : error.message;
    throw new StatusError("UNAVAILABLE", `cannot listen on ${host}:${port}: ${cause}`);
  });

  const stop = () => app.close().then(() => process.exit(0));
  process.once("SIGINT", stop).once("SIGTERM", stop);
  if (flags.exitWithStdin) process.stdin.once("end", stop).resume();
  // Logs go to standard error, so a parent process can learn the address from this one line.
  console.log(`tensorwire is listening on ${url}`);
}

export function serveCommand(): Command {
  const options = [
    flag("--host <address>", "the address to listen on").default("127.0.0.1"),
    flag("--port <number>", "the port; 0 picks a free one")
      .default(7420)
      .argParser(wholeNumber(0, 65535)),
    flag("--token <secret>", "require this bearer token"),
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
    flag("--plugin <file>", "load a JavaScript plugin; repeatable").argParser(commaList),
    flag(
      "--disable-pass <name>",
      `switch off one of ${passNames.join(", ")}; repeatable`,
    ).argParser(someOf(passNames)),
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
