/** How a running server is stopped, and how it is given new tokens and certificates. */

import { watchFile } from "node:fs";
import type { Job } from "../cluster/job.ts";
import type { Certificate } from "../server/http.ts";
import type { Service } from "../server/settings.ts";
import type { Tokens } from "../server/tenants/tokens.ts";
import { readCertificate, type TlsFlags } from "./listening.ts";

interface StopFlags {
  readonly drainTimeout: number;
  readonly exitWithStdin?: boolean;
}

/** Long enough for the errors of a broken cluster to reach its clients. */
const lastWordsMs = 1000;

/** The tasks of a cluster stop together. */
export function stopOnSignals(service: Service, flags: StopFlags, job?: Job): void {
  let [draining, stopping] = [false, false];
  const stop = async () => {
    if (stopping) return;
    stopping = true;
    job?.beginStopping();
    await service.close();
    await job?.leave();
    (job ?? process).exit(0);
  };
  const drain = async () => {
    if (draining || stopping) return;
    draining = true;
    job?.beginStopping();
    service.log.info({ seconds: flags.drainTimeout }, "draining");
    if (!(await service.drain(flags.drainTimeout)))
      service.log.warn("the drain timed out with work in progress");
    await stop();
  };
  process.once("SIGINT", stop).once("SIGTERM", () => {
    process.once("SIGTERM", stop);
    void drain();
  });
  if (flags.exitWithStdin) process.stdin.once("end", stop).resume();
  if (!job) return;
  // MPICH reports a task's death by this signal, at which Node would open its debugger.
  process.on("SIGUSR1", () => {});
  job.onStopping = drain;
  job.onBroken = ({ message }) => {
    service.log.fatal(message);
    setTimeout(() => job.exit(1), lastWordsMs);
  };
}

export function reloadCredentials(
  service: Service,
  tokens: Tokens,
  flags: TlsFlags & { readonly tokensFile?: string },
): void {
  const follow = (what: string, files: readonly (string | undefined)[], load: () => unknown) => {
    const reload = () => {
      try {
        load();
        service.log.info(`reloaded the ${what}`);
      } catch (error) {
        service.log.error(`kept the earlier ${what}: ${(error as Error).message}`);
      }
    };
    const given = files.filter((file) => file !== undefined);
    // Polling follows a file that is replaced, as editors and Kubernetes do it.
    for (const file of given) watchFile(file, { interval: 500, persistent: false }, reload);
    if (given.length > 0) process.on("SIGHUP", reload);
  };
  follow("tokens", [flags.tokensFile], () => {
    tokens.reload();
    service.noteNewTokens?.();
  });
  follow("certificate", [flags.tlsCert, flags.tlsKey], () =>
    service.setCertificate(readCertificate(flags) as Certificate),
  );
}
