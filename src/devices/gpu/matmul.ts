/**
 * A tiled matmul. A workgroup is a square of threads that share a slab of each operand, and each
 * thread keeps a few rows and columns of sums. A's rows and depth may each span several axes, which
 * makes this convolution too.
 *
 *     workgroup for each tile:
 *       for (level = 0; level < k; level += side) {
 *         slabA = a[the tile's rows][level ...]; slabB = b[level ...][the tile's columns]; barrier();
 *         for (l < side) sums[i][j] += slabA[l][y + i * side] * slabB[l][x + j * side];
 *         barrier();
 *       }
 *       store epilogue(sums[i][j]);
 */

import type { FusedKernel } from "../../compiler/kernel.ts";
import type { Expr, Mutable, Pointer } from "../../compiler/loop/builder.ts";
import { bytesOf } from "../../core/dtype.ts";
import { allAxes, elementCount } from "../../core/shape.ts";
import type { Operand, PrimitiveNode } from "../../ir/primitives.ts";
import { productOf } from "../../ir/product.ts";
import { denseView } from "../../ir/view.ts";
import {
  type Arguments,
  type Dispatch,
  type DispatchContext,
  type GpuTarget,
  offsetAt,
  perElement,
  perTile,
  unravel,
} from "./dispatch.ts";
import { arithmeticOf, evaluator } from "./terms.ts";

/** The rows, and the columns, that a thread keeps unless the product is narrow. */
const mostEach = 4;
/** A product of no more multiplications would leave most of a tile idle. */
const largestDirect = 1 << 15;

type Walk = { readonly shape: readonly number[]; readonly strides: readonly number[] };

/** An operand, as lines (A's rows or B's columns) that run along the depth. */
function sideOf(count: number, lines: Walk, depth: Walk, batch: readonly number[]) {
  const finest = ({ strides }: Walk) => Math.abs(strides[strides.length - 1]) || Infinity;
  return {
    count,
    lines: { shape: lines.shape, strides: lines.strides },
    depth: { shape: depth.shape, strides: depth.strides },
    batch,
    /** Whether neighbouring threads should fetch along the depth, as memory runs that way. */
    alongDepth: Number(finest(depth) <= finest(lines)),
  };
}

const walkTo = (start: Expr, at: Expr, { shape, strides }: Arguments<Walk>): Expr =>
  offsetAt(start, unravel(at, shape), strides);

/** The part of an operand that a workgroup holds: `side` levels of `side * each` lines. */
class Slab {
  private readonly shared: Pointer;
  private readonly pitch: number;
  private readonly level: Expr;
  private readonly line: Expr;
  private readonly starts: Expr[];

  constructor(
    private readonly source: Pointer,
    private readonly operand: Arguments<ReturnType<typeof sideOf>>,
    private readonly side: number,
    private readonly each: number,
    batch: readonly Expr[],
    firstLine: Expr,
  ) {
    const { code } = firstLine;
    // The odd pitch spreads a column over the banks. Wide elements leave no room for it.
    this.pitch = side * each + (bytesOf(source.dtype) > 4 ? 0 : 1);
    this.shared = code.shared(side * this.pitch, source.dtype);
    const [slow, fast] = unravel(code.position("thread"), [code.index(side), code.index(side)]);
    this.level = operand.alongDepth.eq(1).select(fast, slow);
    this.line = operand.alongDepth.eq(1).select(slow, fast);
    const start = offsetAt(code.index(0), batch, operand.batch);
    // Lines past the end repeat the last, and their sums are dropped.
    this.starts = allAxes(each).map((at) =>
      walkTo(
        start,
        firstLine
          .add(this.line)
          .add(at * side)
          .min(operand.count.sub(1)),
        operand.lines,
      ),
    );
  }

  fetch(firstLevel: Expr, depth: Expr): void {
    const level = firstLevel.add(this.level);
    const offset = walkTo(level.like(0), level.min(depth.sub(1)), this.operand.depth);
    const place = this.level.mul(this.pitch).add(this.line);
    for (const [at, start] of this.starts.entries()) {
      const value = level.lt(depth).select(this.source.load(start.add(offset)), 0);
      this.shared.store(place.add(at * this.side), value);
    }
  }

  values(level: Expr, line: Expr): Expr[] {
    const place = level.mul(this.pitch).add(line);
    return allAxes(this.each).map((at) => this.shared.load(place.add(at * this.side)));
  }
}

/** Rotates the sums through the first, so that an epilogue's code is written only once. */
function forEachSum(sums: readonly Mutable[], body: (sum: Expr, at: Expr) => void): void {
  sums[0].code.for(
    0,
    sums.length,
    1,
    (at) => {
      body(sums[0], at);
      for (const [index, next] of sums.slice(1).entries()) sums[index].set(next);
    },
    sums.length,
  );
}

function storingOnly(node: PrimitiveNode, extents: readonly number[]): FusedKernel {
  const whole = { node, view: denseView(extents) };
  const terms = [{ kind: "load", load: 0, dtype: node.dtype } as const];
  const stores = [{ ...whole, term: 0 }];
  return { kind: "fused", nodes: [], extents, reduction: null, terms, loads: [whole], stores };
}

/** What both ways of multiplying are given, and how both finish a sum. */
function workOf(node: PrimitiveNode, given: FusedKernel | undefined, context: DispatchContext) {
  const { batch, m, n, k, rows, depth } = productOf(node);
  const [a, b] = node.operands;
  const epilogue = given ?? storingOnly(node, [...batch, m, n]);
  const batchOf = (sizes: readonly number[]) => sizes.filter((_, axis) => batch[axis] > 1);
  const [levels, columns] = b.view.strides
    .slice(-2)
    .map((stride, axis) => ({ shape: [[k, n][axis]], strides: [stride] }));
  const loads = epilogue.loads.filter((load) => load.node !== node);
  const accessOf = epilogue.loads.map((load) => loads.indexOf(load));
  const stridesOf = ({ view }: Operand) => [...batchOf(view.strides), ...view.strides.slice(-2)];

  function finish(
    sum: Expr,
    position: readonly Expr[],
    strides: readonly (readonly Expr[])[],
    pointers: readonly Pointer[],
  ): void {
    const offsets = strides.map((each) => offsetAt(sum.code.index(0), position, each));
    const termAt = evaluator(context.target, epilogue.terms, (load) => {
      const access = accessOf[load];
      return access < 0 ? sum : pointers[access].load(offsets[access]);
    });
    for (const [store, value] of epilogue.stores.map(({ term }) => termAt(term)).entries())
      pointers[loads.length + store].store(offsets[loads.length + store], value);
  }

  return {
    name: `${accessOf} ${arithmeticOf(epilogue)}`,
    sizes: {
      batch: batchOf(batch),
      k,
      a: sideOf(m, rows, depth, batchOf(a.view.strides)),
      b: sideOf(n, columns, levels, batchOf(b.view.strides)),
      strides: [...loads, ...epilogue.stores].map(stridesOf),
    },
    places: {
      left: context.read(a),
      right: context.read(b),
      pointers: [
        ...loads.map((operand) => context.read(operand)),
        ...epilogue.stores.map((store) => context.write(store.node, store.view.offset)),
      ],
    },
    finish,
  };
}

type Work = ReturnType<typeof workOf>;

const blockDepth = 256;

/** `count` sums over `depth` levels. `add` starts each block from zero, so that they do not drift. */
function inBlocks(
  zero: Expr,
  count: number,
  depth: Expr,
  add: (sums: readonly Mutable[], first: Expr, end: Expr) => void,
): Mutable[] {
  const { code } = zero;
  const totals = allAxes(count).map(() => code.mutable(zero));
  code.for(0, depth, blockDepth, (first) => {
    const sums = totals.map(() => code.mutable(zero));
    add(sums, first, first.add(blockDepth).min(depth));
    for (const [at, total] of totals.entries()) total.set(total.add(sums[at]));
  });
  return totals;
}

/** A thread for each sum, which it adds in the same order as a tile does. */
function direct(target: GpuTarget, count: number, { finish, ...work }: Work): Dispatch {
  const named = { ...work, name: `direct matmul ${work.name}` };
  return perElement(
    target,
    count,
    named,
    (at, { batch, k, a, b, strides }, { left, right, pointers }) => {
      const { code } = at;
      const position = unravel(at, [...batch, a.count, b.count]);
      const [startA, startB] = [a, b].map((side, which) =>
        walkTo(
          offsetAt(code.index(0), position, side.batch),
          position[batch.length + which],
          side.lines,
        ),
      );
      const zero = code.literal(0, { dtype: left.dtype, lanes: 1 });
      const [total] = inBlocks(zero, 1, k, ([sum], first, end) => {
        code.for(first, end, 1, (level) => {
          const fromB = right.load(walkTo(startB, level, b.depth));
          sum.set(left.load(walkTo(startA, level, a.depth)).mulAdd(fromB, sum));
        });
      });
      finish(total, position, strides, pointers);
    },
  );
}

function tiled(target: GpuTarget, { finish, ...work }: Work): Dispatch {
  const side = Math.sqrt(target.threads);
  const {
    batch,
    a: { count: m },
    b: { count: n },
  } = work.sizes;
  const [rowsEach, columnsEach] = [m, n].map((size) => (size <= side ? 1 : mostEach));
  const tiles = [...batch, Math.ceil(m / side / rowsEach), Math.ceil(n / side / columnsEach)];
  const named = {
    name: `matmul ${rowsEach}x${columnsEach} ${work.name}`,
    sizes: { ...work.sizes, tiles },
    places: work.places,
  };
  return perTile(target, elementCount(tiles), named, (tile, sizes, { left, right, pointers }) => {
    const { code } = tile;
    const position = unravel(tile, sizes.tiles);
    const [item, [down, across]] = [position.slice(0, -2), position.slice(-2)];
    const [firstRow, firstColumn] = [down.mul(side * rowsEach), across.mul(side * columnsEach)];
    const slabA = new Slab(left, sizes.a, side, rowsEach, item, firstRow);
    const slabB = new Slab(right, sizes.b, side, columnsEach, item, firstColumn);
    const [y, x] = unravel(code.position("thread"), [code.index(side), code.index(side)]);
    const zero = code.literal(0, { dtype: left.dtype, lanes: 1 });
    const totals = inBlocks(zero, rowsEach * columnsEach, sizes.k, (sums, first, end) => {
      const addLevel = (level: Expr) => {
        const [fromA, fromB] = [slabA.values(level, y), slabB.values(level, x)];
        for (const [at, sum] of sums.entries())
          sum.set(fromA[Math.floor(at / columnsEach)].mulAdd(fromB[at % columnsEach], sum));
      };
      code.for(first, end, side, (firstLevel) => {
        slabA.fetch(firstLevel, sizes.k);
        slabB.fetch(firstLevel, sizes.k);
        code.barrier();
        code.for(0, side, 1, addLevel, side);
        code.barrier();
      });
    });

    forEachSum(totals, (sum, at) => {
      const row = at.div(columnsEach).mul(side).add(firstRow).add(y);
      const column = at.rem(columnsEach).mul(side).add(firstColumn).add(x);
      code.if(row.lt(sizes.a.count).and(column.lt(sizes.b.count)), () =>
        finish(sum, [...item, row, column], sizes.strides, pointers),
      );
    });
  });
}

export function matmulDispatch(
  node: PrimitiveNode,
  epilogue: FusedKernel | undefined,
  context: DispatchContext,
): Dispatch {
  const work = workOf(node, epilogue, context);
  const { a, b, k } = work.sizes;
  return a.count * b.count * k <= largestDirect
    ? direct(context.target, node.count, work)
    : tiled(context.target, work);
}
