/** All that the compiler makes of a graph: templates, and the sizes that they serve. It is plain data. */

import type { Reason, StatusCode } from "../core/status.ts";
import { SizeReader } from "../graph/form.ts";
import type { Graph } from "../ir/graph.ts";
import type { FaultSite } from "../ir/primitives.ts";
import { substituted } from "../ir/sizes/arithmetic.ts";
import {
  Binding,
  type Dim,
  type Guard,
  hintOf,
  isNumber,
  refOf,
  type SizeRef,
  type SizeTable,
  Symbols,
} from "../ir/sizes/expression.ts";
import { Narrowing } from "../ir/sizes/guards.ts";
import type { Claims } from "./claims.ts";
import { type Lowered, lower } from "./lower.ts";
import type { Aliasing } from "./schedule.ts";
import { makeTemplate, type Template } from "./template.ts";
import type { WeightUse } from "./weights.ts";

export type Variant = "generic" | "fused";

export interface Program {
  readonly table: SizeTable;
  /** The sizes of the graph's form. */
  readonly dims: Float64Array;
  /** For each symbol, a size of the form that is that symbol alone, or -1. Empty if none is open. */
  readonly sources: readonly number[];
  readonly guards: readonly (readonly [SizeRef, Guard["is"]])[];
  readonly templates: Partial<Record<Variant, Template>>;
  /** For each check, the ops to blame. It is JSON, since it is long and rarely read. */
  readonly faultSites: string;
  /** How many it computes, at the sizes that it was made for. */
  readonly elements: number;
  readonly weights: WeightUse;
}

export interface StoredSite extends Omit<FaultSite, "fault"> {
  readonly fault?: readonly [StatusCode, message: string, Reason | null];
}

export interface ProgramRequest {
  /** Those of the graph's form. */
  readonly sizes: Float64Array;
  /** For each of them, the symbol to try in its place, or -1. Lowering may tie or fix more. */
  readonly symbols?: Int32Array;
  readonly aliasing: Aliasing;
  readonly variants: readonly Variant[];
}

/** Runs the graph passes. `dims` has the form's sizes, if some are open. */
export type Optimize = (dims?: readonly Dim[]) => Promise<Graph>;

async function lowerAsOpenAsItGoes(
  { sizes, symbols: guessed, aliasing }: ProgramRequest,
  optimize: Optimize,
  claims: Claims,
): Promise<[Lowered, readonly Dim[], Symbols]> {
  const hints: number[] = [];
  for (const [at, symbol] of guessed?.entries() ?? []) if (symbol >= 0) hints[symbol] = sizes[at];
  const symbols = new Symbols(hints);
  const { appends, donated, encodings = [] } = aliasing;
  const options = { claims, growing: appends ? donated : [], encodings };
  let dims = Array.from(guessed ?? [], (each, at) => (each < 0 ? sizes[at] : symbols.symbol(each)));
  while (!dims.every(isNumber)) {
    const graph = await optimize(dims);
    const reader = new SizeReader(dims);
    const shapes = graph.parameters.map(({ shape }) => reader.take(shape?.length ?? 0));
    symbols.guards.clear();
    try {
      return [lower(graph, { ...options, shapes }), dims, symbols];
    } catch (thrown) {
      if (!(thrown instanceof Narrowing)) throw thrown;
      const values = symbols.atoms.map((_, at) => thrown.values.get(at) ?? symbols.symbol(at));
      dims = dims.map((size) => substituted(size, values));
    }
  }
  return [lower(await optimize(), options), [...sizes], new Symbols([])];
}

const storedSite = ({ fault, ...site }: FaultSite): StoredSite =>
  fault ? { ...site, fault: [fault.code, fault.message, fault.reason ?? null] } : site;

export async function makeProgram(
  request: ProgramRequest,
  optimize: Optimize,
  claims: Claims,
): Promise<Program> {
  const [lowered, dims, symbols] = await lowerAsOpenAsItGoes(request, optimize, claims);
  const guards = [...symbols.guards.values()].map(({ size, is }) => [refOf(size), is] as const);
  const templates = request.variants.map((variant) => [
    variant,
    makeTemplate(lowered, request.aliasing, variant === "fused"),
  ]);
  const sources = symbols.atoms.flatMap((atom, at) =>
    "symbol" in atom ? [dims.indexOf(symbols.symbol(at))] : [],
  );
  return {
    table: { atoms: symbols.atoms, expressions: symbols.expressions },
    dims: Float64Array.from(dims, refOf),
    sources,
    guards,
    templates: Object.fromEntries(templates),
    faultSites: JSON.stringify([...lowered.checks.values()].map((sites) => sites.map(storedSite))),
    elements: lowered.nodes.reduce((sum, { count }) => sum + hintOf(count), 0),
    weights: lowered.weights,
  };
}

export const isOpen = ({ sources }: Program): boolean => sources.length > 0;

/** Null unless the program serves these sizes. */
export function bindingFor(program: Program, sizes: Float64Array): Binding | null {
  const { table, dims, sources, guards } = program;
  const binding = new Binding(
    table,
    sources.map((at) => sizes[at]),
  );
  const serves =
    sources.every((at) => at < 0 || sizes[at] >= 2) &&
    dims.every((size, at) => binding.at(size) === sizes[at]) &&
    guards.every(([size, is]) => (is === "zero" ? binding.at(size) === 0 : binding.at(size) >= 0));
  return serves ? binding : null;
}

/** About how much memory it takes. */
export function bytesOfProgram({ table, dims, templates, faultSites }: Program): number {
  const ofTemplates = Object.values(templates).map(
    ({ kernels, launches, buffers, constants }) =>
      kernels.reduce((sum, text) => sum + text.length, constants.length) +
      12 * launches.kernels.length +
      launches.buffers.byteLength +
      32 * buffers.bytes.length,
  );
  const own = 256 * table.expressions.length + dims.byteLength + faultSites.length;
  return ofTemplates.reduce((a, b) => a + b, own + 1024);
}
