/** Makes tensors of a dataset's elements, many at a time, so that a client seldom has to wait. */

import { Counted } from "../../core/counted.ts";
import { byteSize } from "../../core/spec.ts";
import { asStatus, type StatusError } from "../../core/status.ts";
import type { LogicalDevice } from "../../runtime/delegate.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { type Cursor, type Dataset, type Element, heapBytesOfComponent, Pass } from "./dataset.ts";
import { saveOrders } from "./order.ts";
import { openAt } from "./places.ts";
import { specsOf, tensorsOf } from "./tensors.ts";

const mostGroupBytes = 32 << 20;
const heapBytesOfCursor = 4096;

export interface Group {
  /** For each element, a tensor for each component. The caller owns them. */
  readonly elements: readonly Handle[][];
  readonly isLast: boolean;
}

export class DatasetIterator extends Counted {
  /** What `loadOrders` needs for another iterator to give the same elements. */
  readonly order: string;
  failure: StatusError | undefined;
  private readonly pass: Pass;
  private readonly cursor: Cursor;
  /** Pulled, and not yet made into tensors. */
  private waiting: Element | undefined;
  private isDone = false;
  private bytesSinceFlush = 0;

  constructor(
    private readonly eager: EagerContext,
    readonly dataset: Dataset,
    /** That of the next element that it will give. */
    public position = 0,
  ) {
    super();
    this.order = saveOrders(dataset.orders, dataset.recipe.outline);
    const { depth, components } = dataset.recipe;
    this.pass = new Pass(eager.account, eager.signal);
    this.pass.charge(
      0,
      (depth + 1) * heapBytesOfCursor +
        this.order.length +
        components.length * heapBytesOfComponent,
    );
    this.cursor = openAt(dataset.retain().recipe, this.pass, undefined, position);
  }

  /** An error is given only once the elements before it have been. */
  async next(most: number, signal: AbortSignal, target?: LogicalDevice): Promise<Group> {
    const { eager, pass } = this;
    const { components, readyAhead = most } = this.dataset.recipe;
    pass.signal = signal;
    // Queued ops keep earlier elements alive.
    if (this.bytesSinceFlush > pass.available / 4) {
      this.bytesSinceFlush = 0;
      await eager.flush();
    }
    // A power of two, so that a steady loop gets equal groups and with them the same plans.
    const room = Math.min(mostGroupBytes, 2 ** Math.floor(Math.log2(pass.available / 8)));
    const elements: Handle[][] = [];
    let bytes = 0;
    try {
      for (let element = await this.peek(); element; element = await this.peek()) {
        const specs = specsOf(components, element);
        const size = specs.reduce((sum, spec) => sum + byteSize(spec), 0);
        if (elements.length > 0 && bytes + size > room) break;
        if (size > pass.available / 2) await eager.flush();
        elements.push(await tensorsOf(eager, pass, element, specs, target));
        pass.drop([element]);
        this.waiting = undefined;
        this.position++;
        bytes += size;
        if (elements.length === Math.min(most, readyAhead) || bytes >= room) break;
      }
    } catch (error) {
      if (elements.length === 0) throw error;
    }
    this.bytesSinceFlush += bytes;
    return { elements, isLast: this.isDone };
  }

  private async peek(): Promise<Element | undefined> {
    if (this.failure) throw this.failure;
    if (this.waiting || this.isDone) return this.waiting;
    try {
      [this.waiting] = await this.cursor.pull(1);
    } catch (error) {
      if (error !== this.pass.signal.reason) this.stop(asStatus(error));
      throw error;
    }
    if (!this.waiting) this.stop();
    return this.waiting;
  }

  /** Ends the pass. With a failure, every later call gives that. */
  stop(failure?: StatusError): void {
    if (this.isDone || this.failure) return;
    this.failure = failure;
    this.isDone = !failure;
    this.cursor.close();
    this.pass.close();
  }

  protected override dispose(): void {
    this.stop();
    this.pass.end(this.dataset);
  }
}
