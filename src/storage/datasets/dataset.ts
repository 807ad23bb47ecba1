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
  /** The next turn of each order, and of each of its parts, that the pass has used. */
  readonly turns = new Map<object, Map<string, number>>();
  private readonly timeSlice = new TimeSlice();
  private readonly background = new Set<Promise<void>>();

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

  /** For work that goes on between commands. It must not reject. */
  inBackground(work: Promise<void>): Promise<void> {
    this.background.add(work);
    return work.then(() => void this.background.delete(work));
  }

  /** Closes the pass, and lets go of its dataset once nothing is reading that. */
  end(dataset: Counted): void {
    this.close();
    if (this.background.size === 0) dataset.release();
    else void Promise.all(this.background).then(() => this.end(dataset));
  }
}

export interface Recipe {
  readonly structure: Structure;
  readonly components: readonly TensorSpec[];
  /** Infinity if it repeats for ever. */
  readonly length: number;
  /** There is a filter, so `length` is only a bound. */
  readonly mayBeShorter?: boolean;
  /** A function draws, so passes differ in their values. */
  readonly isRandom?: boolean;
  /** Passes differ in a way that `part` cannot undo. */
  readonly cannotBeSplit?: boolean;
  /** How many elements are made in the background. */
  readonly readyAhead?: number;
  /** Names the steps that decide which element a position stands for. */
  readonly outline: string;
  /** For one that is read from files: which save of them. */
  readonly version?: string;
  /** How many transformations lie between it and its source. */
  readonly depth: number;
  /**
   * Each pass is the next turn of every shuffle, unless `turn` says which. It starts
   * at the element `from`, which is 0 or below `length`.
   */
  open(pass: Pass, turn?: number, from?: number): Cursor;
  /**
   * Present if passes differ in their order. Gives the elements from `start` up to `end` in such a
   * way that parts with no place in common never share an element, on any of their passes.
   */
  readonly part?: (start: number, end: number) => Recipe;
  /** A shuffle has one, and so has a function that draws. */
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

  /** Those of the shuffles and draws that lead to it. */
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

  /** It takes references of its own to `needed`. */
  derive(account: MemoryAccount, recipe: Recipe, needed: readonly Counted[] = []): Dataset {
    const allowance = new Allowance(account);
    allowance.charge(0, heapBytesOfComponent * recipe.components.length);
    return new Dataset(
      recipe,
      allowance,
      [this, ...needed].map((each) => each.retain()),
    );
  }

  protected override dispose(): void {
    this.allowance.close();
    releaseAll(this.held);
  }
}
