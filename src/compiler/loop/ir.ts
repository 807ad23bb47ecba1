/** The loop IR: typed registers, vector arithmetic, loads, stores and structured control flow. */

import type { DType } from "../../core/dtype.ts";
import type { Scalar } from "../../core/scalar.ts";
import type { ComplexFunction } from "../../ir/primitives.ts";

export interface Type {
  readonly dtype: DType;
  /** 1 for a scalar. */
  readonly lanes: number;
}

export interface Register extends Type {
  readonly id: number;
}

export interface Literal extends Type {
  readonly value: Scalar;
}

export type Source = Register | Literal;

type RealLibraryFunction =
  | "sin"
  | "cos"
  | "tan"
  | "asin"
  | "acos"
  | "atan"
  | "atan2"
  | "erf"
  | "erfc"
  | "log10"
  | "pow"
  | "hypot"
  | "fmod";

/** Of C's maths library, on float64. A complex one takes two parts and gives the one that is named. */
export type LibraryFunction = RealLibraryFunction | `${"creal" | "cimag"}_c${ComplexFunction}`;

/** Each has the meaning that it has in C, lane by lane. `maths/` builds the rest from these. */
export type Operator =
  | "add"
  | "subtract"
  | "multiply"
  | "divide"
  | "remainder"
  | "negate"
  | "and"
  | "or"
  | "xor"
  | "not"
  | "shiftLeft"
  | "shiftRight"
  | "equal"
  | "less"
  | "lessEqual"
  | "select"
  /** `a < b ? a : b` and `a > b ? a : b`. */
  | "least"
  | "greatest"
  /** `a * b + c`, with one rounding where the target has the instruction. */
  | "multiplyAdd"
  | "sqrt"
  | "convert"
  | "reinterpret"
  /** Between float32 and the bits of float16, where the target `convertsFloat16`. */
  | "packFloat16"
  | "unpackFloat16"
  | "splat"
  /** Of an unsigned integer, as int32. Only `soft-float.ts` uses it. */
  | "leadingZeros"
  /** 0, 1, 2, ... across the lanes. */
  | "laneIndex";

/** What only some CPUs have. All lanes are 32 bits, and hold several narrower numbers. */
export type MachineInstruction =
  /** These add to their first operand the dot product in each lane. x86's bytes are unsigned, then signed. */
  | "dotBytes"
  | "dotSignedBytes"
  | "dotBfloat16"
  /** The dot product of each two int16, and that of each two bytes, which saturates in an int16. */
  | "dotShortPairs"
  | "dotBytePairs"
  /** Each byte of the first operand, times the sign of the second's. */
  | "withSignsOf"
  | `tile${"Configure" | "Release" | "Zero" | "Load" | "Store"}`
  | `tileDot${"Bfloat16" | "UnsignedSigned" | "SignedUnsigned"}`;

/** Which elements a load or store touches. */
export interface Access {
  readonly pointer: Register;
  readonly index: Source;
  /** Elements between lanes; 1 if absent. */
  readonly stride?: Source;
  /** Only lanes below this touch memory; the others load as zero. */
  readonly count?: Source;
}

export type Block = Instruction[];

/** What only GPUs have. Their programs use scalars alone, and literal slots and argument indices. */
export type WorkgroupInstruction =
  /** The thread's number in its workgroup, the workgroup's number, or how many were launched. */
  | {
      readonly kind: "position";
      readonly result: Register;
      readonly of: "thread" | "workgroup" | "workgroups";
    }
  /** A pointer to `count` elements that the workgroup's threads share. They start undefined. */
  | { readonly kind: "shared"; readonly result: Register; readonly count: number }
  /** Every thread of the workgroup must reach it, and then sees the others' shared stores. */
  | { readonly kind: "barrier" };

export type Instruction =
  | WorkgroupInstruction
  | {
      readonly kind: "compute";
      readonly result: Register;
      readonly operator: Operator;
      readonly operands: readonly Source[];
    }
  | {
      readonly kind: "call";
      readonly result: Register;
      readonly fn: LibraryFunction;
      readonly operands: readonly Source[];
    }
  | {
      readonly kind: "machine";
      readonly result?: Register;
      readonly name: MachineInstruction;
      /** The numbers of AMX's registers. */
      readonly tiles: readonly number[];
      readonly operands: readonly Source[];
    }
  | {
      readonly kind: "shuffle";
      readonly result: Register;
      /** Their lanes are numbered on from one to the next. */
      readonly vectors: readonly Source[];
      readonly picks: readonly number[];
    }
  | { readonly kind: "declare"; readonly result: Register; readonly value: Source }
  | { readonly kind: "assign"; readonly target: Register; readonly value: Source }
  | { readonly kind: "argument"; readonly result: Register; readonly index: Source }
  /** A pointer, `bytes` into one of the run's buffers or, with no slot, into the thread's scratch. */
  | {
      readonly kind: "buffer";
      readonly result: Register;
      readonly slot?: Source;
      readonly bytes: Source;
    }
  | {
      readonly kind: "advance";
      readonly result: Register;
      readonly pointer: Register;
      readonly index: Source;
      /** The compiler must keep the result, not add its parts again at each use. */
      readonly pinned?: boolean;
    }
  | { readonly kind: "load"; readonly result: Register; readonly access: Access }
  | { readonly kind: "store"; readonly value: Source; readonly access: Access }
  | { readonly kind: "prefetch"; readonly access: Access }
  | {
      readonly kind: "loop";
      readonly counter: Register;
      readonly from: Source;
      readonly to: Source;
      readonly step: Source;
      readonly unroll: number;
      readonly body: Block;
    }
  /** Leaves the innermost loop. */
  | { readonly kind: "break" }
  | {
      readonly kind: "branch";
      readonly condition: Source;
      readonly taken: Block;
      readonly otherwise: Block;
    };

/** A kernel does the tiles from `firstTile` up to `endTile`, so threads can share it or stop it. */
export interface Program {
  readonly firstTile: Register;
  readonly endTile: Register;
  readonly body: Block;
}
