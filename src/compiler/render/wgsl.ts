/**
 * Renders a GPU program as a WGSL module. WGSL has no pointers into buffers and no bytes, so each
 * binding is an array of words, and a pointer is a binding with an offset.
 */

import { bytesOf, type DType } from "../../core/dtype.ts";
import { Expr, LoopBuilder } from "../loop/builder.ts";
import type {
  Access,
  Block,
  Instruction,
  Literal,
  Operator,
  Register,
  Source,
} from "../loop/ir.ts";
import { softFloat } from "../maths/soft-float.ts";
import { registerName } from "./c-family.ts";
import {
  type Helpers,
  hiddenZero,
  wgslExpression,
  wgslSource,
  wgslType,
  wrapped,
} from "./wgsl-arithmetic.ts";
import { calledBy, type WordFunction, wordFunctions } from "./wgsl-words.ts";

/** Neighbouring threads store into one word when elements are narrow, and so need atomics. */
export type BindingAccess = "read" | "write" | "writeNarrow";

/**
 * Binding 0 is a uniform of int32 words: a zero, then each buffer's offset in its own elements,
 * then the arguments. The storage bindings follow it.
 */
export interface WgslInterface {
  readonly threads: number;
  readonly argumentCount: number;
  readonly bindings: readonly BindingAccess[];
  /** For each of the program's buffers, the storage binding that holds it. */
  readonly bindingOf: readonly number[];
}

export const uniformWords = (offsets: readonly number[], args: readonly number[]): number[] => [
  0,
  ...offsets,
  ...args,
];

const uniformWord = (at: number): string => `uniforms[${at >> 2}].${"xyzw"[at & 3]}`;
const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
const fixed = (source: Source | undefined): number => Number((source as Literal).value);

const positions = { thread: "thread", workgroup: "workgroup.x", workgroups: "workgroups.x" };

class WgslModule {
  private readonly declarations = new Map<string, string>();
  /** By a pointer's register. A pointer to shared memory has none. */
  private readonly bindingOf = new Map<number, number>();
  private readonly helpers: Helpers = {
    words: (name) => this.words(name),
    softFloat: (operator, operands, result) => this.softFloat(operator, operands, result),
  };

  constructor(private readonly face: WgslInterface) {}

  text(body: Block): string {
    const { threads, argumentCount, bindings, bindingOf } = this.face;
    const main = this.block(body);
    const vectors = Math.ceil((1 + bindingOf.length + argumentCount) / 4);
    return [
      `@group(0) @binding(0) var<uniform> uniforms: array<vec4i, ${vectors}>;`,
      ...bindings.map((access, at) => {
        const mode = access === "read" ? "read" : "read_write";
        const word = access === "writeNarrow" ? "atomic<u32>" : "u32";
        return `@group(0) @binding(${at + 1}) var<storage, ${mode}> b${at}: array<${word}>;`;
      }),
      `fn ${hiddenZero} -> u32 { return u32(${uniformWord(0)}); }`,
      ...this.declarations.values(),
      `@compute @workgroup_size(${threads})`,
      "fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) workgroup: vec3u,",
      "        @builtin(num_workgroups) workgroups: vec3u) {",
      ...main,
      "}\n",
    ].join("\n");
  }

  private block(block: Block): string[] {
    return indented(block.flatMap((step) => this.statement(step)));
  }

  private statement(step: Instruction): string[] {
    const define = (result: Register, value: string) => [`let ${registerName(result)} = ${value};`];
    switch (step.kind) {
      case "compute":
        return define(
          step.result,
          wgslExpression(step.operator, step.operands, step.result.dtype, this.helpers),
        );
      case "declare":
        return [`var ${registerName(step.result)} = ${wgslSource(step.value)};`];
      case "assign":
        return [`${registerName(step.target)} = ${wgslSource(step.value)};`];
      case "argument":
        return define(step.result, uniformWord(1 + this.face.bindingOf.length + fixed(step.index)));
      case "position":
        return define(step.result, `i32(${positions[step.of]})`);
      case "buffer":
        this.bindingOf.set(step.result.id, this.face.bindingOf[fixed(step.slot)]);
        return define(step.result, uniformWord(1 + fixed(step.slot)));
      case "shared": {
        const [name, type] = [registerName(step.result), wgslType(step.result.dtype)];
        this.declarations.set(name, `var<workgroup> ${name}: array<${type}, ${step.count}>;`);
        return [];
      }
      case "barrier":
        return ["workgroupBarrier();"];
      case "load":
        return define(step.result, this.load(step.access));
      case "store":
        return this.store(step.access, wgslSource(step.value));
      case "loop": {
        const [counter, from, to, by] = [step.counter, step.from, step.to, step.step].map(
          wgslSource,
        );
        const head = `for (var ${counter} = ${from}; ${counter} < ${to}; ${counter} += ${by}) {`;
        return [head, ...this.block(step.body), "}"];
      }
      case "break":
        return ["break;"];
      case "branch": {
        const otherwise =
          step.otherwise.length > 0 ? ["} else {", ...this.block(step.otherwise)] : [];
        return [
          `if (${wgslSource(step.condition)}) {`,
          ...this.block(step.taken),
          ...otherwise,
          "}",
        ];
      }
      case "call":
      case "machine":
      case "shuffle":
      case "advance":
      case "prefetch":
        throw new Error(`WGSL has no ${step.kind}`);
    }
  }

  /** Where an element of a buffer lies: its words, and for a narrow one its first bit. */
  private locate({ pointer, index }: Access, binding: number) {
    const bytes = bytesOf(pointer.dtype);
    const at = `(${registerName(pointer)} + ${wgslSource(index)})`;
    const words =
      bytes === 8 ? [`2 * ${at}`, `2 * ${at} + 1`] : [bytes === 4 ? at : `${at} >> ${2 / bytes}`];
    return {
      words: words.map((word) => `b${binding}[${word}]`),
      bit: bytes < 4 ? `u32((${at} & ${4 / bytes - 1}) * ${8 * bytes})` : null,
      atomic: this.face.bindings[binding] === "writeNarrow",
    };
  }

  private load(access: Access): string {
    const { pointer, index } = access;
    const binding = this.bindingOf.get(pointer.id);
    if (binding === undefined) return `${registerName(pointer)}[${wgslSource(index)}]`;
    const { words, bit, atomic } = this.locate(access, binding);
    const [low, high] = words.map((word) => (atomic ? `atomicLoad(&${word})` : word));
    if (high) return `vec2u(${low}, ${high})`;
    return bit
      ? wrapped(`${low} >> ${bit}`, pointer.dtype)
      : `bitcast<${wgslType(pointer.dtype)}>(${low})`;
  }

  private store(access: Access, value: string): string[] {
    const { pointer } = access;
    const binding = this.bindingOf.get(pointer.id);
    if (binding === undefined) return [`${this.load(access)} = ${value};`];
    const { words, bit, atomic } = this.locate(access, binding);
    if (bit) {
      const change = `u32(${this.load(access)} ^ ${value}) & ${2 ** (8 * bytesOf(pointer.dtype)) - 1}`;
      return [`atomicXor(&${words[0]}, (${change}) << ${bit});`];
    }
    const parts = words.length > 1 ? [`${value}.x`, `${value}.y`] : [`bitcast<u32>(${value})`];
    return words.map((word, at) =>
      atomic ? `atomicStore(&${word}, ${parts[at]});` : `${word} = ${parts[at]};`,
    );
  }

  private words(name: WordFunction): string {
    for (const other of calledBy(name)) this.words(other);
    this.declarations.set(name, `fn ${name}${wordFunctions[name]}`);
    return name;
  }

  private softFloat(operator: Operator, dtypes: readonly DType[], dtype: DType): string {
    const name = `${operator}_${dtypes[0]}_${dtype}`;
    const write = softFloat[operator];
    if (!write) throw new Error(`WGSL has no ${operator} for ${dtypes[0]}`);
    if (this.declarations.has(name)) return name;
    let [parameters, result] = ["", ""];
    const { body } = LoopBuilder.build(
      (code) => {
        const operands = dtypes.map(
          (each) => new Expr(code, code.register({ dtype: each, lanes: 1 })),
        );
        parameters = operands
          .map((x) => `${wgslSource(x.source)}: ${wgslType(x.dtype)}`)
          .join(", ");
        result = wgslSource(write(operands, dtype).source);
      },
      { dtype: "int32", lanes: 1 },
    );
    // Its registers are numbered afresh, but it touches no memory that they could hide.
    const lines = [`fn ${name}(${parameters}) -> ${wgslType(dtype)} {`, ...this.block(body)];
    this.declarations.set(name, [...lines, `  return ${result};`, "}"].join("\n"));
    return name;
  }
}

export const renderWgsl = (body: Block, face: WgslInterface): string =>
  new WgslModule(face).text(body);
