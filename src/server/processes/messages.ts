/** What the front and a worker say to each other. */

import type { Socket } from "node:net";
import type { StatusCode } from "../../core/status.ts";
import type { StoredVersion } from "../../storage/functions/store.ts";
import type { Samples } from "../operations/metrics.ts";
import type { TenantStatus } from "../operations/status.ts";
import type { Past } from "../session/session-ids.ts";
import type { Settings } from "../settings.ts";
import type { Reach } from "./confinement/reach.ts";

export interface Assignment {
  readonly tenant: string;
  /** Of its own tokens. */
  readonly digests: readonly Uint8Array[];
  readonly cacheDir: string;
  /** In place of `scratchFolders`. The front removes them. */
  readonly scratch: readonly string[];
  readonly reach: Reach;
  readonly past: Past;
}

/** Comes with a connection. */
export interface Arrival {
  readonly address: string;
  /** What has been read from it. */
  readonly head: Uint8Array;
  /** Its next request may be another tenant's, so it must close after this one. */
  readonly isShared: boolean;
}

export interface RemoteFile {
  readonly id: number;
  readonly uri: string;
  readonly size: number;
  readonly signature: string;
}

export interface FrontCalls {
  settings(): Settings;
  failed(code: StatusCode, message: string): void;
  /** Asked by a spare once it is warm. `boot` starts the ids of its sessions. */
  assignment(boot: string): Promise<Assignment>;
  serving(): void;
  /** It holds nothing, having taken so many connections. The front may then disconnect it. */
  idle(connections: number, past: Past, samples: Samples): void;
  /** A request that is not the worker's to answer. */
  connection(address: string, socket: Socket): void;
  demand(wantsCores: boolean): void;
  /** It now has a session that an earlier process opened. */
  restored(id: string): void;
  functionsChanged(): void;
  findShared(name: string, version?: number): Promise<StoredVersion>;
  openShared(name: string, version: number): Promise<RemoteFile>;
  readShared(id: number, offset: number, length: number): Promise<Uint8Array>;
  closeShared(id: number): Promise<void>;
}

export interface WorkerCalls {
  /** Imports each `--model`, and publishes it in `folder` under its number. */
  storeModels(folder: string): Promise<void>;
  connection(arrival: Arrival, socket: Socket): void;
  digests(digests: readonly Uint8Array[]): void;
  allow(cores: number): void;
  /** Another tenant lacks `bytes`. Live sessions need give up only what is past `share`. */
  relieve(bytes: number, share: number): void;
  ping(): void;
  status(): Promise<TenantStatus[]>;
  samples(): Promise<Samples>;
  endSession(id: string): Promise<boolean>;
  drain(seconds: number): Promise<boolean>;
}

/**
 * Memory is charged synchronously, so claims have a socket of their own, on which a worker blocks.
 * A claim is the bytes that it needs, and those that it would like. The answer is the bytes that it
 * may hold, and the most that it could have. Each is a float64.
 */
export const claims = { descriptor: 4, bytes: 16 };
