/**
 * A snapshot: a session, or a tenant's named tensors, as a draining server stores it for the next.
 * It is a sealed file whose header V8 has serialised. The header lists objects, each of which refers
 * to earlier ones by number, and the buffers follow in the order of their tensors.
 */

import type { Encoding } from "../../core/encoding.ts";
import type { ScalarKind } from "../../core/scalar.ts";
import type { KnownSpec } from "../../core/spec.ts";
import type { StatusError } from "../../core/status.ts";
import type { Variation } from "../../ops/registry.ts";
import type { StoredGraph } from "../../storage/functions/graph-text.ts";
import type { Format } from "../../storage/sealed.ts";
import type { SessionSettings } from "../session/lease.ts";

export const snapshotFormat: Format = {
  magic: "TWSS",
  version: 1,
  noun: "a snapshot",
  contents: "a session's functions and tapes",
  mostHeaderBytes: 1 << 30,
};

export type SavedError = ConstructorParameters<typeof StatusError>;

/** An object's number. */
export type Ref = number;

export interface SavedTensor extends KnownSpec {
  readonly kind: "tensor";
  readonly device?: string;
  readonly variation: Variation;
  readonly isConstant: boolean;
  /** With none, it has been freed, and a tape knows it only by its spec. */
  readonly contents?:
    | { readonly buffer: true; readonly encoding?: Encoding }
    | { readonly element: Uint8Array }
    | { readonly sharedWith: Ref }
    | { readonly fault: SavedError };
}

export interface SavedVariable {
  readonly kind: "variable";
  readonly value: Ref;
  /** It exists already, as part of an optimiser or as the session's random state. */
  readonly within?: readonly [optimizer: Ref, name: string] | "stream";
  readonly sharedAs?: string;
  readonly isRandomState: boolean;
  readonly gradientsAreWhole: boolean;
}

export interface SavedTape {
  readonly kind: "tape";
  readonly options: { readonly persistent?: boolean; readonly defaultZeros?: boolean };
  readonly isSpent: boolean;
  readonly entries: readonly {
    readonly op: readonly StoredGraph[];
    readonly inputs: readonly Ref[];
    readonly outputs: readonly Ref[];
    readonly tracked: readonly boolean[];
    readonly origin?: string;
  }[];
  readonly reads: readonly (readonly [variable: Ref, value: Ref])[];
  readonly tracked: readonly Ref[];
}

export interface SavedFunction {
  readonly kind: "function";
  readonly graphs: readonly StoredGraph[];
  readonly variables: readonly Ref[];
  readonly assigned: number;
  readonly captures: readonly Ref[];
}

/** See `origins.ts`. */
export interface SavedCommand {
  readonly kind: "command";
  readonly command: readonly unknown[];
  readonly operands: readonly (readonly [id: unknown, Ref])[];
  readonly seed?: bigint;
  /** For a dataset: how far its shuffles have come. */
  readonly orders?: string;
  /** See `Recipe.version`. */
  readonly version?: string;
}

export type SavedObject =
  | SavedTensor
  | SavedVariable
  | SavedTape
  | SavedFunction
  | SavedCommand
  | { readonly kind: "error"; readonly error: SavedError };

export interface SavedPrepared {
  readonly slot: number;
  readonly op: readonly StoredGraph[];
  readonly kinds: readonly (ScalarKind | null)[];
  readonly functions: readonly Ref[];
  readonly draws: boolean;
  readonly casts: boolean;
}

export interface SessionHeader {
  readonly id: string;
  readonly settings: SessionSettings;
  readonly objects: readonly SavedObject[];
  readonly ids: readonly (readonly [id: number, Ref])[];
  readonly prepared: readonly SavedPrepared[];
  /** For each lane, its frames: the eager one, and then a trace's name, with the tapes of each. */
  readonly lanes: readonly (readonly [lane: number, frames: readonly [unknown, Ref[]][]])[];
  readonly faults: Record<"unraised" | "failedSteps", readonly SavedError[]>;
  readonly origin?: string;
  /** The last batch, whose reply the client may not have had. */
  readonly sequence: number;
  readonly reply: unknown;
}

export interface NamesHeader {
  readonly objects: readonly SavedObject[];
  readonly names: readonly (readonly [name: string, nesting: string, [path: string, Ref][]])[];
}
