/** How a running server is stopped, and how it is given new tokens and certificates. */

import { watchFile } from "node:fs";
import type { Server as TlsServer } from "node:tls";
import type { Job } from "../cluster/job.ts";
import type { App } from "../server/routes/schemas.ts";
import type { Tokens } from "../server/tenants/tokens.ts";
import { readCertificate, type TlsFlags } from "./listening.ts";

interface StopFlags {
  readonly drainTimeout: number;
  readonly exitWithStdin?: boolean;
}

/** Long enough for the errors of a broken cluster to reach its clients. */
const lastWordsMs = 1000;

/** The tasks of a cluster stop together. */
export function stopOnSignals(app: App, flags: StopFlags, job?: Job): void {
  let [draining, stopping] = [false, false];
  const stop = async () => {
    if (stopping) return;
    stopping = true;
    job?.beginStopping();
    await app.close();
    await job?.leave();
    (job ?? process).exit(0);
  };
  const drain = async () => {
    if (draining || stopping) return;
    draining = true;
    job?.beginStopping();
    app.log.info({ seconds: flags.drainTimeout }, "draining");
    if (!(await app.drain(flags.drainTimeout))) app.log.warn("stopping with work in progress");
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
    app.log.fatal(message);
    setTimeout(() => job.exit(1), lastWordsMs);
  };
}

export function reloadCredentials(
  app: App,
  tokens: Tokens,
  flags: TlsFlags & { readonly tokensFile?: string },
): void {
  const follow = (what: string, files: readonly (string | undefined)[], load: () => unknown) => {
    const reload = () => {
      try {
        load();
        app.log.info(`reloaded the ${what}`);
      } catch (error) {
        app.log.error(`kept the earlier ${what}: ${(error as Error).message}`);
      }
    };
    const given = files.filter((file) => file !== undefined);
    // Polling follows a file that is replaced, as editors and Kubernetes do it.
    for (const file of given) watchFile(file, { interval: 500, persistent: false }, reload);
    if (given.length > 0) process.on("SIGHUP", reload);
  };
  follow("tokens", [flags.tokensFile], () => tokens.reload());
  follow("certificate", [flags.tlsCert, flags.tlsKey], () =>
    (app.server as unknown as TlsServer).setSecureContext({ ...readCertificate(flags) }),
  );
}
