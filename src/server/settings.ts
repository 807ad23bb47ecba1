/** What a server is started with, and what it then offers whoever started it. */

import type { FastifyBaseLogger } from "fastify";
import type { BackendOptions } from "../devices/backends.ts";
import type { PassName } from "../graph/optimizer.ts";
import type { Certificate } from "./http.ts";
import type { Limits } from "./limits.ts";
import type { NamedModel } from "./serving/models.ts";
import type { SessionDefaults } from "./session/sessions.ts";

/** The flags of `tensorwire serve`, less its secrets, so that they can be given to a worker. */
export interface Settings extends BackendOptions, SessionDefaults, Partial<Limits> {
  readonly host: string;
  readonly corsOrigin?: string[];
  readonly tokensFile?: string;
  readonly device?: string;
  readonly threads?: number;
  readonly cacheDir: string;
  readonly drainTimeout: number;
  readonly workerIdle: number;
  readonly storage?: string[];
  readonly storageCache?: number;
  readonly storageStaleness?: number;
  readonly model?: NamedModel[];
  readonly plugin?: string[];
  readonly disablePass?: PassName[];
  readonly logLevel: string;
  /** The newest version of Landlock to use, with which tests stand in for older kernels. */
  readonly landlock?: number;
}

/** One process that does everything, or a front with its workers. */
export interface Service {
  readonly log: FastifyBaseLogger;
  /** Gives the URL. */
  listen(host: string, port: number): Promise<string>;
  setCertificate(certificate: Certificate): void;
  noteNewTokens?(): void;
  /** False if it gave up on some work. */
  drain(seconds: number): Promise<boolean>;
  close(): Promise<void>;
}
