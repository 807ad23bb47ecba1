/** The way to one session of a runtime, which is over HTTP or else in this process. */

import type { WireError } from "../errors.ts";
import type { DType } from "../spec.ts";

export type Bytes = Uint8Array<ArrayBuffer>;

export interface Batch {
  readonly sequence: number;
  readonly commands: readonly unknown[];
}

export interface Result {
  readonly at: number;
  readonly value?: unknown;
  readonly error?: WireError;
}

export interface Upload {
  readonly id: number;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly data: Bytes;
  readonly device?: string;
}

/** What fails throws a `TensorwireError`. */
export interface Link {
  readonly preparedSlots: number;
  readonly roundTrips: number;
  run(batch: Batch, signal: AbortSignal): Promise<Result[]>;
  /** This and `download` are for tensors that are too large for a batch. */
  upload(tensor: Upload, signal: AbortSignal): Promise<void>;
  download(id: number, signal?: AbortSignal): Promise<Bytes>;
  /** Stops the work of the batches up to `sequence`, which may be yet to come. */
  cancel(sequence: number, signal: AbortSignal): Promise<void>;
  /** A request outside the session, which must be safe to repeat. Only a server takes one. */
  post?<T>(path: string, body: object, signal?: AbortSignal): Promise<T>;
  close(signal?: AbortSignal): Promise<void>;
}
