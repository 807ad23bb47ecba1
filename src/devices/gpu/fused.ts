/**
 * Fused kernels. Elementwise work takes a thread for each element. A reduction takes a team of
 * threads for each block, which makes one pass over it for each round of reductions.
 */

import { type FusedKernel, passesOf } from "../../compiler/kernel.ts";
import type { Expr, Pointer } from "../../compiler/loop/builder.ts";
import { scalarCode } from "../../compiler/maths/scalar-functions.ts";
import type { DType } from "../../core/dtype.ts";
import { elementCount } from "../../core/shape.ts";
import { identityOf } from "../../ir/builder.ts";
import type { Reducer } from "../../ir/primitives.ts";
import {
  type BufferRef,
  type Dispatch,
  type DispatchContext,
  offsetAt,
  perElement,
  perTile,
  unravel,
} from "./dispatch.ts";
import { arithmeticOf, evaluator } from "./terms.ts";

/** Fewer elements than this do not repay a thread's share of the barriers. */
const leastEach = 4;
/** One thread takes a block this short, with no barriers at all. */
const longestAlone = 32;
/** Across rows, neighbouring threads must take neighbouring columns, so teams stay small. */
const largestTeamAcross = 8;

const placesOf = ({ loads, stores }: FusedKernel, context: DispatchContext): BufferRef[] => [
  ...loads.map((load) => context.read(load)),
  ...stores.map(({ node, view }) => context.write(node, view.offset)),
];

/** The extents and each access's strides. A reduced loop comes first, so that fewer programs differ. */
function loopsOf({ extents, reduction, loads, stores }: FusedKernel) {
  const arranged = (sizes: readonly number[]) =>
    reduction ? [sizes[reduction.loop], ...sizes.toSpliced(reduction.loop, 1)] : sizes;
  // A single number needs no strides.
  const strides = [...loads, ...stores].map(({ node, view }) =>
    node.count === 1 ? [] : arranged(view.strides),
  );
  return { extents: arranged(extents), strides };
}

/** `thread i: position = unravel(i); load each operand there; compute; store each result there;` */
function elementwise(kernel: FusedKernel, context: DispatchContext): Dispatch {
  const { terms, loads, stores, extents } = kernel;
  const work = {
    name: `map ${arithmeticOf(kernel)}`,
    sizes: loopsOf(kernel),
    places: { pointers: placesOf(kernel, context) },
  };
  return perElement(context.target, elementCount(extents), work, (at, sizes, { pointers }) => {
    const position = unravel(at, sizes.extents);
    const offsets = sizes.strides.map((strides) => offsetAt(at.like(0), position, strides));
    const termAt = evaluator(context.target, terms, (load) => pointers[load].load(offsets[load]));
    // Every load comes before any store, since a store may lie over a load.
    for (const [store, value] of stores.map(({ term }) => termAt(term)).entries())
      pointers[loads.length + store].store(offsets[loads.length + store], value);
  });
}

/** The threads that share a block. Lane `i` of a team is `i * laneStep` threads after its first. */
class Team {
  readonly lane: Expr;
  /** Which of the workgroup's teams this is. */
  readonly number: Expr;
  private readonly thread: Expr;
  private readonly shared = new Map<DType, Pointer>();

  constructor(
    private readonly threads: number,
    readonly size: Expr,
    private readonly halvings: Expr,
    private readonly laneStep: Expr,
  ) {
    this.thread = size.code.position("thread");
    this.lane = this.thread.div(laneStep).rem(size);
    this.number = this.thread.div(laneStep.mul(size)).add(this.thread.rem(laneStep));
  }

  /** Folds every lane's part by halves, and gives the total to all of them. */
  total(fn: Reducer, part: Expr): Expr {
    const { thread, lane, laneStep } = this;
    const { code, dtype } = part;
    const parts = this.shared.get(dtype) ?? code.shared(this.threads, dtype);
    this.shared.set(dtype, parts);
    parts.store(thread, part);
    code.barrier();
    code.for(0, this.halvings, 1, (done) => {
      const half = this.size.shr(done.add(1));
      code.if(lane.lt(half), () => {
        const pair = [parts.load(thread), parts.load(thread.add(half.mul(laneStep)))];
        parts.store(thread, scalarCode[fn](pair, dtype));
      });
      code.barrier();
    });
    const total = parts.load(thread.sub(lane.mul(laneStep)));
    code.barrier();
    return total;
  }
}

/**
 *     team for each block:
 *       for (each pass) {
 *         for (step = lane; step < block; step += team.size) { load; compute; store or fold into part; }
 *         total = fold of the lanes' parts, by halves;
 *       }
 *       if (lane == 0) store what has one value for the block;
 */
function reducing(
  kernel: FusedKernel,
  loop: number,
  block: number,
  context: DispatchContext,
): Dispatch {
  const { target } = context;
  const { terms, loads, stores } = kernel;
  const { extents, strides } = loopsOf(kernel);
  const alongRows = loop === kernel.extents.length - 1;
  const alone = block <= longestAlone;
  const largest = alone ? 1 : alongRows ? target.threads : largestTeamAcross;
  const halvings = Math.floor(Math.log2(Math.max(1, Math.min(largest, block / leastEach))));
  const [size, teams] = [2 ** halvings, target.threads / 2 ** halvings];
  const blocks = extents.with(0, Math.ceil(extents[0] / block));
  const count = elementCount(blocks);

  const repeats = [...loads, ...stores].map(({ view }) => view.strides[loop] === 0);
  /** Whether a term has one value for the whole block. */
  const steady: boolean[] = [];
  for (const term of terms) {
    if (term.kind === "load") steady.push(repeats[term.load]);
    else steady.push(term.kind === "reduce" || term.operands.every((at) => steady[at]));
  }
  const passes = passesOf(terms);
  const outputs = stores.map(({ term }, store) => {
    const access = loads.length + store;
    return { term, access, once: terms[term].kind === "reduce" || repeats[access] };
  });

  const work = {
    name: `reduce ${alone} ${repeats.map(Number).join("")} ${arithmeticOf(kernel)}`,
    sizes: {
      team: { size, halvings, laneStep: alongRows ? 1 : teams, teams },
      count,
      blocks,
      block,
      length: extents[0],
      strides,
    },
    places: { pointers: placesOf(kernel, context) },
  };
  return perTile(target, Math.ceil(count / teams), work, (tile, sizes, { pointers }) => {
    const { code } = tile;
    const team = new Team(
      target.threads,
      sizes.team.size,
      sizes.team.halvings,
      sizes.team.laneStep,
    );
    // A team with no block must still reach the barriers, so it walks an empty one.
    const item = tile.mul(sizes.team.teams).add(team.number);
    const hasBlock = item.lt(sizes.count);
    const position = unravel(hasBlock.select(item, 0), sizes.blocks);
    const first = position[0].mul(sizes.block);
    const end = hasBlock.select(first.add(sizes.block).min(sizes.length), 0);
    const zero = code.index(0);
    const starts = sizes.strides.map((each) => offsetAt(zero, position.with(0, zero), each));
    const offsetOf = (access: number, step: Expr) =>
      offsetAt(starts[access], [step], sizes.strides[access].slice(0, 1));
    const loadAt = (step: Expr) => (load: number) => pointers[load].load(offsetOf(load, step));
    const known = new Map<number, Expr>();
    const steadyAt = evaluator(target, terms, loadAt(zero), known);

    for (let pass = 0; pass <= Math.max(...passes); pass++) {
      for (const at of terms.keys()) if (steady[at] && passes[at] === pass) steadyAt(at);
      const stored = outputs.filter(({ term, once }) => !once && passes[term] === pass);
      const folds = terms.flatMap((term, at) => {
        if (term.kind !== "reduce" || passes[at] !== pass + 1) return [];
        const identity = code.literal(identityOf(term.fn, term.dtype), { ...term, lanes: 1 });
        return [{ ...term, at, part: code.mutable(identity) }];
      });
      if (stored.length + folds.length === 0) continue;
      code.for(first.add(team.lane), end, team.size, (step) => {
        const termAt = evaluator(target, terms, loadAt(step), new Map(known));
        for (const { fn, dtype, operands, part } of folds)
          part.set(scalarCode[fn]([part, termAt(operands[0])], dtype));
        const values = stored.map(({ term }) => termAt(term));
        for (const [at, { access }] of stored.entries())
          pointers[access].store(offsetOf(access, step), values[at]);
      });
      for (const { fn, at, part } of folds) known.set(at, alone ? part : team.total(fn, part));
    }

    // The other lanes must have loaded what these stores may lie over.
    if (!alone && !terms.some(({ kind }) => kind === "reduce")) code.barrier();
    code.if(hasBlock.and(team.lane.eq(0)), () => {
      for (const { term, access } of outputs.filter(({ once }) => once))
        pointers[access].store(offsetOf(access, position[0]), steadyAt(term));
    });
  });
}

export function fusedDispatch(kernel: FusedKernel, context: DispatchContext): Dispatch {
  const { reduction } = kernel;
  return reduction
    ? reducing(kernel, reduction.loop, reduction.block, context)
    : elementwise(kernel, context);
}
