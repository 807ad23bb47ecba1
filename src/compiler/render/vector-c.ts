/**
 * The dialect for CPUs: header-free C with the vector extension of gcc and clang. A vector of bools
 * is a mask that fills a register, with all bits set in its true lanes.
 */

import { bytesOf, type DType, dtypeOfSize, isFloat, kindOf } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Scalar } from "../../core/scalar.ts";
import type {
  Access,
  Instruction,
  LibraryFunction,
  Operator,
  Program,
  Source,
  Type,
} from "../loop/ir.ts";
import { type Dialect, registerName, renderBlock } from "./c-family.ts";
import { type Instructions, type Intrinsics, intrinsics, x86Float16 } from "./intrinsics.ts";
import { machineText, tilePrelude } from "./machine.ts";

export interface VectorTarget {
  readonly instructions: Instructions;
  readonly vectorBytes: number;
}

const infix: Partial<Record<Operator, string>> = {
  add: "+",
  subtract: "-",
  multiply: "*",
  divide: "/",
  remainder: "%",
  and: "&",
  or: "|",
  xor: "^",
  shiftLeft: "<<",
  shiftRight: ">>",
};

const comparisons: Partial<Record<Operator, string>> = { equal: "==", less: "<", lessEqual: "<=" };

function builtInType(dtype: DType): string {
  if (dtype === "bool") return "int";
  if (isFloat(dtype)) return dtype === "float32" ? "float" : "double";
  const size = { 1: "char", 2: "short", 4: "int", 8: "long long" }[bytesOf(dtype)];
  return `${kindOf(dtype)} ${size}`;
}

function scalarLiteral(given: Scalar, dtype: DType): string {
  const [value] = HostTensor.of(dtype, [], [given]).values() as Exclude<Scalar, object>[];
  if (typeof value === "boolean") return `${Number(value)}`;
  if (typeof value === "bigint") {
    if (dtype === "int64" && value >= 0n) return `${value}LL`;
    return `(${builtInType(dtype)})${BigInt.asUintN(64, value)}ULL`;
  }
  const suffix = dtype === "float32" ? "f" : "";
  if (Number.isNaN(value)) return `__builtin_nan${suffix}("")`;
  const size = Math.abs(value);
  const digits = size === Infinity ? `__builtin_inf${suffix}()` : size.toExponential() + suffix;
  return value < 0 || Object.is(value, -0) ? `(-${digits})` : digits;
}

const eachLane = (lanes: number, text: (lane: number) => string): string =>
  Array.from({ length: lanes }, (_, lane) => text(lane)).join(", ");

/** A list of lanes would do, but is slow to compile. gcc has had clang's builtin only since 12. */
const shuffleMacro = `#ifdef __clang__
#define SHUFFLE(picks, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(picks, a, b, ...) __builtin_shuffle(a, b, (picks){__VA_ARGS__})
#endif`;

/** Renders kernels into one file, with each type and helper that they need declared once. */
export class VectorC implements Dialect {
  private readonly declarations = new Map<string, string>();
  private readonly kernels: string[] = [];
  private readonly intrinsics: Intrinsics;

  constructor(private readonly target: VectorTarget) {
    this.intrinsics = intrinsics[target.instructions];
    if (this.intrinsics.prelude) this.declarations.set("prelude", this.intrinsics.prelude);
  }

  addKernel(name: string, { firstTile, endTile, body }: Program, comment?: string): this {
    const int64 = this.type(firstTile);
    const tiles = `${int64} ${registerName(firstTile)}, ${int64} ${registerName(endTile)}`;
    const head = `void ${name}(const ${int64} *arguments, char *const *buffers, ${tiles}, char *scratch)`;
    if (comment) this.kernels.push(`\n// ${comment}`);
    this.kernels.push([`${head} {`, ...renderBlock(body, this), "}"].join("\n"));
    return this;
  }

  text(): string {
    return `${[...this.declarations.values(), ...this.kernels].join("\n")}\n`;
  }

  type({ dtype, lanes }: Type): string {
    if (lanes === 1) {
      if (dtype === "bool") return builtInType(dtype);
      return this.declare(dtype, () => `typedef ${builtInType(dtype)} ${dtype};`);
    }
    if (dtype === "bool") return this.type(this.mask(this.target.vectorBytes / lanes, lanes));
    const layout = `vector_size(${lanes * bytesOf(dtype)}), aligned(1)`;
    const name = `${dtype}x${lanes}`;
    return this.declare(
      name,
      () => `typedef ${builtInType(dtype)} ${name} __attribute__((${layout}));`,
    );
  }

  source(source: Source): string {
    if (!("value" in source)) return registerName(source);
    const text = scalarLiteral(source.value, source.dtype);
    return source.lanes === 1 ? text : this.splat(text, source);
  }

  compute(operator: Operator, operands: readonly Source[], result: Type): string {
    const [a, b, c] = operands.map((operand) => this.source(operand));
    const [type, scalar] = [this.type(result), result.lanes === 1];
    if (operator in infix) return `${a} ${infix[operator]} ${b}`;
    if (operator in comparisons) {
      const test = `${a} ${comparisons[operator]} ${b}`;
      return scalar ? test : this.converted(test, result);
    }
    switch (operator) {
      case "negate":
        return `-${a}`;
      case "not":
        return scalar && result.dtype === "bool" ? `!${a}` : `~${a}`;
      case "select":
        return scalar ? `${a} ? ${b} : ${c}` : `${this.select(result)}(${a}, ${b}, ${c})`;
      case "least":
      case "greatest": {
        const pair = operator === "least" ? operands : operands.toReversed();
        const wins = this.compute("less", pair, { ...result, dtype: "bool" });
        if (scalar) return `${wins} ? ${a} : ${b}`;
        return (
          this.intrinsics.extreme?.(operator, result, (other) => this.type(other), a, b) ??
          `${this.select(result)}(${wins}, ${a}, ${b})`
        );
      }
      case "multiplyAdd":
        return this.multiplyAdd(result, a, b, c);
      case "sqrt":
        return (
          this.intrinsics.sqrt?.(result, (other) => this.type(other), a) ??
          `${this.laneByLane(result, "sqrt")}(${a})`
        );
      case "convert":
        if (scalar) return `(${type})${a}`;
        return (
          this.intrinsics.convert?.(operands[0], result, (other) => this.type(other), a) ??
          this.converted(operands[0].dtype === "bool" ? `-${a}` : a, result)
        );
      case "reinterpret":
        if (!scalar) return `(${type})${a}`;
        return `(union { ${this.type(operands[0])} from; ${type} to; }){${a}}.to`;
      case "packFloat16":
      case "unpackFloat16":
        return x86Float16(operator, type, a);
      case "splat":
        return this.splat(a, result);
      default:
        return `(${type}){${eachLane(result.lanes, String)}}`;
    }
  }

  /** Never inlined: the C compiler would merge a sine with a cosine, which may change their bits. */
  call(fn: LibraryFunction, operands: readonly Source[], result: Type): string {
    const [type, names] = [this.type(result), ["a", "b"].slice(0, operands.length)];
    const [outer, ofComplex] = fn.split("_");
    // clang has had __builtin_complex only since 12.
    const complex = (args: string[]) =>
      `(union { double parts[2]; double _Complex whole; }){{${args}}}.whole`;
    const on = (args: string[]) =>
      `__builtin_${outer}(${ofComplex ? `__builtin_${ofComplex}(${complex(args)})` : args})`;
    const body =
      result.lanes === 1
        ? [`return ${on(names)};`]
        : [
            `for (int i = 0; i < ${result.lanes}; i++) a[i] = ${on(names.map((name) => `${name}[i]`))};`,
            "return a;",
          ];
    const parameters = names.map((name) => `${type} ${name}`).join(", ");
    const helper = this.helper(`${fn}_${type}`, type, parameters, body, "noinline");
    return `${helper}(${operands.map((operand) => this.source(operand)).join(", ")})`;
  }

  machine({ name, tiles, operands, result }: Extract<Instruction, { kind: "machine" }>): string {
    if (!result) this.declare("tiles", () => tilePrelude);
    return machineText[name]({
      type: result ? this.type(result) : "void",
      bytes: this.target.vectorBytes,
      operands: [...tiles.map(String), ...operands.map((operand) => this.source(operand))],
    });
  }

  shuffle(vectors: readonly Source[], picks: readonly number[], result: Type): string {
    const [{ lanes: each, dtype }] = vectors;
    if (result.lanes === each && dtype !== "bool") {
      this.declare("SHUFFLE", () => shuffleMacro);
      const [first, second = first] = vectors.map((vector) => this.source(vector));
      return `SHUFFLE(${this.type(this.mask(bytesOf(dtype), each))}, ${first}, ${second}, ${picks.join(", ")})`;
    }
    const lanes = picks
      .map((lane) => `${this.source(vectors[Math.floor(lane / each)])}[${lane % each}]`)
      .join(", ");
    return result.lanes === 1 ? lanes : `(${this.type(result)}){${lanes}}`;
  }

  argument(index: Source): string {
    return `arguments[${this.source(index)}]`;
  }

  buffer(slot: Source | undefined, bytes: Source): string {
    return `${slot ? `buffers[${this.source(slot)}]` : "scratch"} + ${this.source(bytes)}`;
  }

  load(access: Access, type: Type): string {
    if (!access.stride && !access.count) return `*(${this.type(type)} *)(${this.address(access)})`;
    return `${this.loader(type)}(${this.lanesOf(access, type)})`;
  }

  store(access: Access, value: Source): string {
    if (!access.stride && !access.count)
      return `${this.load(access, value)} = ${this.source(value)}`;
    return `${this.storer(value)}(${this.lanesOf(access, value)}, ${this.source(value)})`;
  }

  prefetch(access: Access): string {
    return `__builtin_prefetch(${this.address(access)})`;
  }

  unroll(times: number): string {
    return `#pragma GCC unroll ${times}`;
  }

  private address({ pointer, index }: Access): string {
    return `${this.source(pointer)} + ${this.source(index)}`;
  }

  private lanesOf(access: Access, { lanes }: Type): string {
    const { stride, count } = access;
    return `${this.address(access)}, ${stride ? this.source(stride) : 1}, ${count ? this.source(count) : lanes}`;
  }

  private mask(bytes: number, lanes: number): Type {
    return { dtype: dtypeOfSize("signed", Math.min(8, Math.max(1, bytes))) as DType, lanes };
  }

  private splat(scalar: string, type: Type): string {
    const vector = this.type(type);
    // A mask shares its helper with integers of its width, so the helper must take all their bits.
    const { dtype } =
      type.dtype === "bool" ? this.mask(this.target.vectorBytes / type.lanes, 1) : type;
    const element = this.type({ dtype, lanes: 1 });
    const name = this.helper(`splat_${vector}`, vector, `${element} x`, [
      `return (${vector}){${eachLane(type.lanes, () => "x")}};`,
    ]);
    return `${name}(${type.dtype === "bool" ? "-" : ""}${scalar})`;
  }

  /** gcc has had the builtin only since 9. */
  private converted(vector: string, to: Type): string {
    const name = `CONVERT_${to.lanes}`;
    const lanes = eachLane(to.lanes, (lane) => `from[${lane}]`);
    this.declare(name, () =>
      [
        "#if defined __clang__ || __GNUC__ >= 9",
        `#define ${name} __builtin_convertvector`,
        "#else",
        `#define ${name}(x, type) ({ __auto_type from = x; (type){${lanes}}; })`,
        "#endif",
      ].join("\n"),
    );
    return `${name}(${vector}, ${this.type(to)})`;
  }

  private select(type: Type): string {
    const [vector, condition] = [this.type(type), this.type({ ...type, dtype: "bool" })];
    const mask = type.dtype === "bool" ? type : this.mask(bytesOf(type.dtype), type.lanes);
    const bits = this.type(mask);
    return this.helper(
      `select_${vector}`,
      vector,
      `${condition} condition, ${vector} a, ${vector} b`,
      [
        `${bits} mask = ${this.converted("condition", mask)};`,
        `return (${vector})(((${bits})a & mask) | ((${bits})b & ~mask));`,
      ],
    );
  }

  /** Scalars and vectors must round alike, or fusion would change bits. */
  private multiplyAdd(type: Type, a: string, b: string, c: string): string {
    const { multiplyAdd } = this.intrinsics;
    if (!multiplyAdd || !isFloat(type.dtype)) return `${a} * ${b} + ${c}`;
    return multiplyAdd(type, a, b, c) ?? `${this.laneByLane(type, "fma", 3)}(${a}, ${b}, ${c})`;
  }

  /** The C compiler turns the loop into one instruction where the target has it. */
  private laneByLane(type: Type, fn: string, arity = 1): string {
    const builtin = `__builtin_${fn}${type.dtype === "float32" ? "f" : ""}`;
    if (type.lanes === 1) return builtin;
    const vector = this.type(type);
    const names = ["a", "b", "c"].slice(0, arity);
    return this.helper(
      `${fn}_${vector}`,
      vector,
      names.map((name) => `${vector} ${name}`).join(", "),
      [
        `${vector} result;`,
        `for (int i = 0; i < ${type.lanes}; i++) result[i] = ${builtin}(${names.map((name) => `${name}[i]`).join(", ")});`,
        "return result;",
      ],
    );
  }

  private loader(type: Type): string {
    const [vector, element] = [this.type(type), this.type({ ...type, lanes: 1 })];
    const parameters = `const ${element} *at, long long stride, long long count`;
    const slowly = this.helper(
      `load_lanes_${vector}`,
      vector,
      parameters,
      [`${vector} x = {0};`, "for (int i = 0; i < count; i++) x[i] = at[i * stride];", "return x;"],
      "noinline",
    );
    const masked = this.intrinsics.loadPart?.(type, (other) => this.type(other));
    return this.helper(`load_${vector}`, vector, parameters, [
      `if (count >= ${type.lanes} && stride == 1) return *(${vector} *)at;`,
      `if (count >= ${type.lanes}) return (${vector}){${eachLane(type.lanes, (i) => `at[${i} * stride]`)}};`,
      ...(masked ? [`if (stride == 1) return (${vector})${masked};`] : []),
      `return ${slowly}(at, stride, count);`,
    ]);
  }

  private storer(type: Type): string {
    const [vector, element] = [this.type(type), this.type({ ...type, lanes: 1 })];
    const parameters = `${element} *at, long long stride, long long count, ${vector} x`;
    const slowly = this.helper(
      `store_lanes_${vector}`,
      "void",
      parameters,
      [`for (int i = 0; i < count && i < ${type.lanes}; i++) at[i * stride] = x[i];`],
      "noinline",
    );
    const masked = this.intrinsics.storePart?.(type, (other) => this.type(other));
    return this.helper(`store_${vector}`, "void", parameters, [
      `if (count >= ${type.lanes} && stride == 1) *(${vector} *)at = x;`,
      ...(masked ? [`else if (stride == 1) ${masked};`] : []),
      `else ${slowly}(at, stride, count, x);`,
    ]);
  }

  private helper(
    name: string,
    returns: string,
    parameters: string,
    body: readonly string[],
    inlining: "always_inline" | "noinline" = "always_inline",
  ): string {
    const head = `static ${inlining === "noinline" ? "" : "inline "}__attribute__((${inlining})) ${returns}`;
    return this.declare(name, () => `${head} ${name}(${parameters}) {\n  ${body.join("\n  ")}\n}`);
  }

  private declare(name: string, text: () => string): string {
    if (!this.declarations.has(name)) this.declarations.set(name, text());
    return name;
  }
}
