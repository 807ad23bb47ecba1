/**
 * Clean installs: each package goes into an empty folder outside the checkout, and trains a model.
 * A built file meets the oldest of all that it allows, and a git URL the newest.
 */

import type { Check } from "../check.ts";
import type { Release } from "../release.ts";
import { withServer } from "../server.ts";
import { installGoClient } from "./go.ts";
import { type Install, origins } from "./install.ts";
import { installServer, installTypeScriptClient, serverCommand } from "./npm.ts";
import { installPythonClient } from "./python.ts";

export function installChecks(release: Release): Check[] {
  return origins.flatMap((origin): Check[] => {
    const install = (name: string): Install => ({
      release,
      origin,
      folder: release.newFolder(`${name} from ${origin}`),
    });
    // The clients train on the server that came the same way.
    let server: string | undefined;
    const client = (name: string, train: (install: Install, url: string) => Promise<string>) => ({
      title: `${name} from ${origin}`,
      run() {
        if (!server) throw new Error("there is no installed server to train on");
        return withServer(serverCommand(server, origin), (url) => train(install(name), url));
      },
    });
    return [
      {
        title: `server from ${origin}`,
        async run() {
          const target = install("server");
          const findings = await installServer(target);
          server = target.folder;
          return findings;
        },
      },
      client("Python client", installPythonClient),
      client("TypeScript client", installTypeScriptClient),
      { ...client("Go client", installGoClient), needs: ["go"] },
    ];
  });
}
