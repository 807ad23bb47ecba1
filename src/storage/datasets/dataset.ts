/** A dataset is a recipe. Its elements are host bytes, until an iterator makes tensors of them. */

import { Counted, releaseAll } from "../../core/counted.ts";
import type { Shape } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import type { MemoryAccount } from "../../runtime/memory-account.ts";
import { Allowance, type Cost } from "./allowance.ts";
import type { Order } from "./order.ts";
import type { Structure } from "./structure.ts";

/** One value for each of a dataset's components. Whoever has it last drops it from the pass. */
export interface Element extends Cost {
  readonly shapes: readonly Shape[];
  /** A component's bytes, whole or in pieces. */
  contents(component: number): Uint8Array | Iterable<Uint8Array>;
}

export function piecesOf(element: Element, component: number): Iterable<Uint8Array> {
  const contents = element.contents(component);
  return contents instanceof Uint8Array ? [contents] : contents;
}

export interface Cursor {
  /**
   * From one to `most` elements, or none at the end. After a cancel it can be called again and has
   * lost nothing; after any other error it cannot.
   */
  pull(most: number): Promise<Element[]>;
  close(): void;
}

/** A source gives no more in one pull, so that the event loop is never held for long. */
export const longestPull = 4096;

/** What the cursors of one iteration share. */
export class Pass extends Allowance {
  private readonly timeSlice = new TimeSlice();

  constructor(
    account: MemoryAccount,
    /** That of the command in progress. */
    public signal: AbortSignal,
  ) {
    super(account);
  }

  /** Lets other work in, and notices a cancel. */
  async pause(): Promise<void> {
    await this.timeSlice.yieldIfDue();
    this.signal.throwIfAborted();
    this.requireOpen();
  }
}

export interface Recipe {
  readonly structure: Structure;
  readonly components: readonly TensorSpec[];
  /** Infinity if it repeats for ever. */
  readonly length: number;
  /** How many transformations lie between it and its source. */
  readonly depth: number;
  /** Each pass is the next turn of every shuffle, unless `turn` says which. */
  open(pass: Pass, turn?: number): Cursor;
  /**
   * Present if passes differ in their order. Gives the elements from `start` up to `end` in such a
   * way that parts with no place in common never share an element, on any of their passes.
   */
  readonly part?: (start: number, end: number) => Recipe;
  /** A shuffle has one. */
  readonly order?: Order;
}

export const heapBytesOfComponent = 400;

export class Dataset extends Counted {
  /** Takes over `held`, which is what the recipe needs to stay alive. */
  constructor(
    readonly recipe: Recipe,
    private readonly allowance: Allowance,
    private readonly held: readonly Counted[],
  ) {
    super();
  }

  /** Those of the shuffles that lead to it. */
  get orders(): Order[] {
    const earlier = this.held.flatMap((each) => (each instanceof Dataset ? each.orders : []));
    const { order } = this.recipe;
    return order && !earlier.includes(order) ? [...earlier, order] : earlier;
  }

  /** If `prepare` fails, what it has charged and held is given back. */
  static async make(
    account: MemoryAccount,
    prepare: (allowance: Allowance, held: Counted[]) => Promise<Recipe>,
  ): Promise<Dataset> {
    const [allowance, held] = [new Allowance(account), [] as Counted[]];
    try {
      const recipe = await prepare(allowance, held);
      allowance.charge(0, heapBytesOfComponent * recipe.components.length);
      return new Dataset(recipe, allowance, held);
    } catch (error) {
      allowance.close();
      releaseAll(held);
      throw error;
    }
  }

  derive(account: MemoryAccount, recipe: Recipe): Dataset {
    const allowance = new Allowance(account);
    allowance.charge(0, heapBytesOfComponent * recipe.components.length);
    return new Dataset(recipe, allowance, [this.retain()]);
  }

  protected override dispose(): void {
    this.allowance.close();
    releaseAll(this.held);
  }
}
