/** The entry point on Node, where scopes follow every `await` and there is an environment. */

import { AsyncLocalStorage } from "node:async_hooks";
// The package has the rest as one bundle, so nothing else may be imported.
import {
  type ConnectOptions,
  carryScopesWith,
  connect as connectTo,
  type Session,
} from "./index.ts";

export * from "./index.ts";

carryScopesWith(new AsyncLocalStorage());

/**
 * Opens a session, which is the default until it is closed or another is opened. `url` and `token`
 * default to `TENSORWIRE_URL` and `TENSORWIRE_TOKEN`.
 */
export function connect(url?: string | URL, options: ConnectOptions = {}): Promise<Session> {
  const { TENSORWIRE_URL, TENSORWIRE_TOKEN } = process.env;
  // What is not an object goes on as it is, to be refused.
  const settings =
    typeof options === "object"
      ? { ...options, token: options.token ?? TENSORWIRE_TOKEN }
      : options;
  return connectTo(url ?? (TENSORWIRE_URL || undefined), settings);
}
