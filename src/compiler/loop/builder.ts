/** Writes loop IR as ordinary TypeScript. Each call appends one instruction to the open block. */

import { bytesOf, type DType } from "../../core/dtype.ts";
import type { Scalar } from "../../core/scalar.ts";
import type {
  Access,
  Block,
  Instruction,
  LibraryFunction,
  MachineInstruction,
  Operator,
  Program,
  Register,
  Source,
  Type,
  WorkgroupInstruction,
} from "./ir.ts";

/** A plain value takes the type of the expression that it meets. */
export type ExprLike = Expr | Scalar;

export const index: Type = { dtype: "int64", lanes: 1 };

export class Expr implements Type {
  constructor(
    readonly code: LoopBuilder,
    readonly source: Source,
  ) {}

  get dtype(): DType {
    return this.source.dtype;
  }

  get lanes(): number {
    return this.source.lanes;
  }

  add(other: ExprLike): Expr {
    return this.with("add", [other]);
  }

  sub(other: ExprLike): Expr {
    return this.with("subtract", [other]);
  }

  mul(other: ExprLike): Expr {
    return this.with("multiply", [other]);
  }

  div(other: ExprLike): Expr {
    return this.with("divide", [other]);
  }

  rem(other: ExprLike): Expr {
    return this.with("remainder", [other]);
  }

  neg(): Expr {
    return this.with("negate", []);
  }

  and(other: ExprLike): Expr {
    return this.with("and", [other]);
  }

  or(other: ExprLike): Expr {
    return this.with("or", [other]);
  }

  xor(other: ExprLike): Expr {
    return this.with("xor", [other]);
  }

  not(): Expr {
    return this.with("not", []);
  }

  shl(other: ExprLike): Expr {
    return this.with("shiftLeft", [other]);
  }

  shr(other: ExprLike): Expr {
    return this.with("shiftRight", [other]);
  }

  eq(other: ExprLike): Expr {
    return this.with("equal", [other], "bool");
  }

  ne(other: ExprLike): Expr {
    return this.eq(other).not();
  }

  lt(other: ExprLike): Expr {
    return this.with("less", [other], "bool");
  }

  le(other: ExprLike): Expr {
    return this.with("lessEqual", [other], "bool");
  }

  gt(other: ExprLike): Expr {
    return this.like(other).lt(this);
  }

  ge(other: ExprLike): Expr {
    return this.like(other).le(this);
  }

  mulAdd(factor: ExprLike, addend: ExprLike): Expr {
    return this.with("multiplyAdd", [factor, addend]);
  }

  sqrt(): Expr {
    return this.with("sqrt", []);
  }

  /** Gives `other` if either is NaN. */
  min(other: ExprLike): Expr {
    return this.with("least", [other]);
  }

  /** Gives `other` if either is NaN. */
  max(other: ExprLike): Expr {
    return this.with("greatest", [other]);
  }

  /** C's conversion, which is undefined for a float outside an integer's range. */
  to(dtype: DType): Expr {
    if (dtype === this.dtype) return this;
    return dtype === "bool" ? this.ne(0) : this.with("convert", [], dtype);
  }

  bitsAs(dtype: DType): Expr {
    return dtype === this.dtype ? this : this.with("reinterpret", [], dtype);
  }

  /** The same vector, cut into lanes of another size. */
  regrouped(dtype: DType): Expr {
    const lanes = (this.lanes * bytesOf(this.dtype)) / bytesOf(dtype);
    return this.code.define({ dtype, lanes }, (result) => ({
      kind: "compute",
      result,
      operator: "reinterpret",
      operands: [this.source],
    }));
  }

  /** `this ? taken : otherwise`, where at least one choice is an expression. */
  select(taken: ExprLike, otherwise: ExprLike): Expr {
    const model = (taken instanceof Expr ? taken : otherwise) as Expr;
    return this.code.compute(
      "select",
      [this, model.like(taken), model.like(otherwise)],
      model.dtype,
    );
  }

  widen(lanes: number): Expr {
    if (lanes === this.lanes) return this;
    const { code, source, dtype } = this;
    if ("value" in source) return code.literal(source.value, { dtype, lanes });
    return code.define({ dtype, lanes }, (result) => ({
      kind: "compute",
      result,
      operator: "splat",
      operands: [source],
    }));
  }

  /** The lanes at `picks`, where those of `next` follow its own. One pick gives a scalar. */
  shuffle(picks: readonly number[], next?: Expr): Expr {
    const type = { dtype: this.dtype, lanes: picks.length };
    return this.code.define(type, (result) => ({
      kind: "shuffle",
      result,
      vectors: next ? [this.source, next.source] : [this.source],
      picks,
    }));
  }

  /** A scalar: whether this bool is true in some lane. */
  anyLane(): Expr {
    let flags = this.to("int32");
    for (let half = this.lanes / 2; half >= 1; half /= 2) {
      flags = flags.or(flags.shuffle(Array.from({ length: this.lanes }, (_, lane) => lane ^ half)));
    }
    return (this.lanes === 1 ? flags : flags.shuffle([0])).ne(0);
  }

  like(term: ExprLike): Expr {
    return term instanceof Expr ? term : this.code.literal(term, this);
  }

  private with(operator: Operator, others: readonly ExprLike[], dtype = this.dtype): Expr {
    return this.code.compute(operator, [this, ...others.map((other) => this.like(other))], dtype);
  }
}

/** A register that can be assigned. Using it as an expression reads its value at that point. */
export class Mutable extends Expr {
  set(value: ExprLike): void {
    const { source } = this.like(value).widen(this.lanes);
    this.code.emit({ kind: "assign", target: this.source as Register, value: source });
  }
}

export interface Lanes {
  readonly stride?: Expr;
  readonly count?: Expr;
}

/** Bools lie in memory as bytes. */
const storedAs = (dtype: DType): DType => (dtype === "bool" ? "uint8" : dtype);

export class Pointer {
  constructor(
    private readonly code: LoopBuilder,
    readonly register: Register,
    readonly dtype: DType,
  ) {}

  plus(elements: ExprLike, { pinned = false } = {}): Pointer {
    const { code, register: pointer } = this;
    const result = code.register(pointer);
    code.emit({ kind: "advance", result, pointer, index: code.index(elements).source, pinned });
    return new Pointer(code, result, this.dtype);
  }

  load(at: ExprLike, lanes = 1, which: Lanes = {}): Expr {
    const access = this.access(at, lanes, which);
    const type = { dtype: this.register.dtype, lanes };
    return this.code.define(type, (result) => ({ kind: "load", result, access })).to(this.dtype);
  }

  store(at: ExprLike, value: Expr, which: Lanes = {}): void {
    const { source } = value.to(this.register.dtype);
    this.code.emit({ kind: "store", value: source, access: this.access(at, value.lanes, which) });
  }

  /** Harmless at any address. */
  prefetch(at: ExprLike): void {
    this.code.emit({ kind: "prefetch", access: this.access(at, 1, {}) });
  }

  private access(at: ExprLike, lanes: number, { stride, count }: Lanes): Access {
    const place = { pointer: this.register, index: this.code.index(at).source };
    return lanes === 1 ? place : { ...place, stride: stride?.source, count: count?.source };
  }
}

export class LoopBuilder {
  private block: Block = [];
  private registers = 0;
  readonly firstTile = new Expr(this, this.register(index));
  readonly endTile = new Expr(this, this.register(index));

  private constructor(private readonly indexType: Type) {}

  /** `indexType` is that of arguments, loop counters and offsets. */
  static build(write: (code: LoopBuilder) => void, indexType = index): Program {
    const code = new LoopBuilder(indexType);
    const body = code.nested(() => write(code));
    return {
      firstTile: code.firstTile.source as Register,
      endTile: code.endTile.source as Register,
      body,
    };
  }

  literal(value: Scalar, { dtype, lanes }: Type): Expr {
    return new Expr(this, { value, dtype, lanes });
  }

  index(term: ExprLike): Expr {
    return term instanceof Expr ? term : this.literal(term, this.indexType);
  }

  laneIndex(type: Type): Expr {
    return this.define(type, (result) => ({
      kind: "compute",
      result,
      operator: "laneIndex",
      operands: [],
    }));
  }

  mutable(initial: Expr): Mutable {
    const { source } = this.define(initial, (result) => ({
      kind: "declare",
      result,
      value: initial.source,
    }));
    return new Mutable(this, source);
  }

  /** One of the integer arguments of this launch. */
  argument(at: ExprLike): Expr {
    return this.define(this.indexType, (result) => ({
      kind: "argument",
      result,
      index: this.index(at).source,
    }));
  }

  buffer(slot: Expr, bytes: Expr, dtype: DType): Pointer {
    return this.pointer(slot.source, bytes, dtype);
  }

  scratch(bytes: ExprLike, dtype: DType): Pointer {
    return this.pointer(undefined, this.index(bytes), dtype);
  }

  position(of: Extract<WorkgroupInstruction, { kind: "position" }>["of"]): Expr {
    return this.define(this.indexType, (result) => ({ kind: "position", result, of }));
  }

  shared(count: number, dtype: DType): Pointer {
    const result = this.register({ dtype: storedAs(dtype), lanes: 1 });
    this.emit({ kind: "shared", result, count });
    return new Pointer(this, result, dtype);
  }

  barrier(): void {
    this.emit({ kind: "barrier" });
  }

  for(
    from: ExprLike,
    to: ExprLike,
    step: ExprLike,
    body: (counter: Expr) => void,
    unroll = 1,
  ): void {
    const counter = this.register(this.indexType);
    const [start, end, stride] = [from, to, step].map((term) => this.index(term).source);
    const block = this.nested(() => body(new Expr(this, counter)));
    this.emit({ kind: "loop", counter, from: start, to: end, step: stride, unroll, body: block });
  }

  /**
   * Writes `count` bodies that do not depend on each other, taking an instruction from each in turn.
   * A CPU looks too few instructions ahead to overlap long chains by itself.
   */
  interleaved<T>(count: number, body: (index: number) => T): T[] {
    const results: T[] = [];
    const blocks = Array.from({ length: count }, (_, index) =>
      this.nested(() => results.push(body(index))),
    );
    for (let at = 0; blocks.some(({ length }) => at < length); at++) {
      for (const block of blocks) if (at < block.length) this.emit(block[at]);
    }
    return results;
  }

  break(): void {
    this.emit({ kind: "break" });
  }

  if(condition: Expr, taken: () => void, otherwise: () => void = () => {}): void {
    const arms = { taken: this.nested(taken), otherwise: this.nested(otherwise) };
    this.emit({ kind: "branch", condition: condition.source, ...arms });
  }

  /** Scalar operands are repeated across the lanes of vector ones. */
  compute(operator: Operator, operands: readonly Expr[], dtype: DType): Expr {
    const lanes = Math.max(...operands.map((operand) => operand.lanes));
    const sources = operands.map((operand) => operand.widen(lanes).source);
    return this.define({ dtype, lanes }, (result) => ({
      kind: "compute",
      result,
      operator,
      operands: sources,
    }));
  }

  /** Calls `fn` for each lane. The operands have one type. */
  call(fn: LibraryFunction, operands: readonly Expr[]): Expr {
    const sources = operands.map(({ source }) => source);
    return this.define(operands[0], (result) => ({ kind: "call", result, fn, operands: sources }));
  }

  /** The result has the type of the first operand. */
  machine(name: MachineInstruction, operands: readonly Expr[]): Expr {
    const step = {
      kind: "machine",
      name,
      tiles: [],
      operands: operands.map((x) => x.source),
    } as const;
    return this.define(operands[0], (result) => ({ ...step, result }));
  }

  tile(
    name: MachineInstruction,
    tiles: readonly number[],
    given: readonly (Pointer | Expr)[] = [],
  ): void {
    const operands = given.map((each) => (each instanceof Pointer ? each.register : each.source));
    this.emit({ kind: "machine", name, tiles, operands });
  }

  define(type: Type, instruction: (result: Register) => Instruction): Expr {
    const result = this.register(type);
    this.emit(instruction(result));
    return new Expr(this, result);
  }

  register({ dtype, lanes }: Type): Register {
    return { id: this.registers++, dtype, lanes };
  }

  emit(instruction: Instruction): void {
    this.block.push(instruction);
  }

  private pointer(slot: Source | undefined, bytes: Expr, dtype: DType): Pointer {
    const result = this.register({ dtype: storedAs(dtype), lanes: 1 });
    this.emit({ kind: "buffer", result, slot, bytes: bytes.source });
    return new Pointer(this, result, dtype);
  }

  private nested(write: () => void): Block {
    const outer = this.block;
    const inner: Block = [];
    this.block = inner;
    write();
    this.block = outer;
    return inner;
  }
}
