/** How a running server is stopped, and how it is given new tokens and certificates. */

import { watchFile } from "node:fs";
import type { Server as TlsServer } from "node:tls";
import type { App } from "../server/routes/schemas.ts";
import type { Tokens } from "../server/tenants/tokens.ts";
import { readCertificate, type TlsFlags } from "./listening.ts";

interface StopFlags {
  readonly drainTimeout: number;
  readonly exitWithStdin?: boolean;
}

export function stopOnSignals(app: App, { drainTimeout, exitWithStdin }: StopFlags): void {
  const stop = () => app.close().then(() => process.exit(0));
  process.once("SIGINT", stop).once("SIGTERM", async () => {
    process.once("SIGTERM", stop);
    app.log.info({ seconds: drainTimeout }, "draining");
    if (!(await app.drain(drainTimeout))) app.log.warn("stopping with work in progress");
    await stop();
  });
  if (exitWithStdin) process.stdin.once("end", stop).resume();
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
