/** Renders loop IR's statements in the syntax that C's relatives share. A dialect does the rest. */

import type {
  Access,
  Block,
  Instruction,
  LibraryFunction,
  Operator,
  Register,
  Source,
  Type,
  WorkgroupInstruction,
} from "../loop/ir.ts";

export interface Dialect {
  type(type: Type): string;
  source(source: Source): string;
  compute(operator: Operator, operands: readonly Source[], result: Type): string;
  call(fn: LibraryFunction, operands: readonly Source[], result: Type): string;
  shuffle(vectors: readonly Source[], picks: readonly number[], result: Type): string;
  argument(index: Source): string;
  buffer(slot: Source | undefined, bytes: Source): string;
  load(access: Access, type: Type): string;
  store(access: Access, value: Source): string;
  prefetch(access: Access): string;
  unroll(times: number): string;
  /** Only a CPU's dialect has these. */
  machine?(step: Extract<Instruction, { kind: "machine" }>): string;
  /** A whole statement. Only a GPU's dialect has these. */
  workgroup?(step: WorkgroupInstruction): string;
}

export const registerName = ({ id }: Register): string => `r${id}`;

export function renderBlock(block: Block, dialect: Dialect): string[] {
  return block
    .flatMap((instruction) => renderInstruction(instruction, dialect))
    .map((line) => `  ${line}`);
}

function renderInstruction(step: Instruction, dialect: Dialect): string[] {
  const text = (source: Source) => dialect.source(source);
  const define = (result: Register, value: string, pointer = "") => [
    `${dialect.type(result)} ${pointer}${registerName(result)} = ${value};`,
  ];
  switch (step.kind) {
    case "compute":
      return define(step.result, dialect.compute(step.operator, step.operands, step.result));
    case "call":
      return define(step.result, dialect.call(step.fn, step.operands, step.result));
    case "machine":
      if (!dialect.machine) throw new Error(`${step.name} needs a CPU`);
      return step.result
        ? define(step.result, dialect.machine(step))
        : [`${dialect.machine(step)};`];
    case "shuffle":
      return define(step.result, dialect.shuffle(step.vectors, step.picks, step.result));
    case "declare":
      return define(step.result, text(step.value));
    case "assign":
      return [`${text(step.target)} = ${text(step.value)};`];
    case "argument":
      return define(step.result, dialect.argument(step.index));
    case "buffer": {
      const address = dialect.buffer(step.slot, step.bytes);
      return define(step.result, `(${dialect.type(step.result)} *)(${address})`, "*");
    }
    case "advance":
      return [
        ...define(step.result, `${text(step.pointer)} + ${text(step.index)}`, "*"),
        ...(step.pinned ? [`__asm__("" : "+r"(${text(step.result)}));`] : []),
      ];
    case "load":
      return define(step.result, dialect.load(step.access, step.result));
    case "store":
      return [`${dialect.store(step.access, step.value)};`];
    case "prefetch":
      return [`${dialect.prefetch(step.access)};`];
    case "loop": {
      const [start] = define(step.counter, text(step.from));
      const counter = text(step.counter);
      return [
        ...(step.unroll > 1 ? [dialect.unroll(step.unroll)] : []),
        `for (${start} ${counter} < ${text(step.to)}; ${counter} += ${text(step.step)}) {`,
        ...renderBlock(step.body, dialect),
        "}",
      ];
    }
    case "position":
    case "shared":
    case "barrier":
      if (!dialect.workgroup) throw new Error(`${step.kind} needs a GPU`);
      return [dialect.workgroup(step)];
    case "break":
      return ["break;"];
    case "branch":
      return [
        `if (${text(step.condition)}) {`,
        ...renderBlock(step.taken, dialect),
        ...(step.otherwise.length > 0 ? ["} else {", ...renderBlock(step.otherwise, dialect)] : []),
        "}",
      ];
  }
}
