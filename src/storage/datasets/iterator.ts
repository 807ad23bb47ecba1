/** Makes tensors of a dataset's elements, many at a time, so that a client seldom has to wait. */

import { Counted, releaseAll } from "../../core/counted.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { asStatus, type StatusError } from "../../core/status.ts";
import type { DeviceBuffer } from "../../devices/device.ts";
import type { LogicalDevice } from "../../runtime/delegate.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { allocate } from "../../runtime/transfer.ts";
import {
  type Cursor,
  type Dataset,
  type Element,
  heapBytesOfComponent,
  longestPull,
  Pass,
  piecesOf,
} from "./dataset.ts";
import { saveOrders } from "./order.ts";

const mostGroupBytes = 32 << 20;
const heapBytesOfCursor = 4096;

/** A device takes one long write faster than many short ones. It is empty at every `await`. */
const staging = new Uint8Array(1 << 18);

export interface Group {
  /** For each element, a tensor for each component. The caller owns them. */
  readonly elements: readonly Handle[][];
  readonly isLast: boolean;
}

export class DatasetIterator extends Counted {
  /** What `loadOrders` needs for another iterator to give the same elements. */
  readonly order: string;
  private readonly pass: Pass;
  private readonly cursor: Cursor;
  /** Pulled, and not yet made into tensors. */
  private waiting: Element | undefined;
  private failure: StatusError | undefined;
  private isDone = false;
  private bytesSinceFlush = 0;

  constructor(
    private readonly eager: EagerContext,
    readonly dataset: Dataset,
    /** How many elements are yet to be passed over. */
    private skipped = 0,
  ) {
    super();
    this.order = saveOrders(dataset.orders);
    const { depth, components } = dataset.recipe;
    this.pass = new Pass(eager.account, eager.signal);
    this.pass.charge(
      0,
      (depth + 1) * heapBytesOfCursor +
        this.order.length +
        components.length * heapBytesOfComponent,
    );
    this.cursor = dataset.retain().recipe.open(this.pass);
  }

  /** An error is given only once the elements before it have been. */
  async next(most: number, signal: AbortSignal, target?: LogicalDevice): Promise<Group> {
    const { eager, pass } = this;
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
        const specs = this.specsOf(element);
        const size = specs.reduce((sum, spec) => sum + byteSize(spec), 0);
        if (elements.length > 0 && bytes + size > room) break;
        if (size > pass.available / 2) await eager.flush();
        elements.push(await this.tensorsOf(element, specs, target));
        pass.drop([element]);
        this.waiting = undefined;
        bytes += size;
        if (elements.length === most || bytes >= room) break;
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
      while (this.skipped > 0) {
        const passed = await this.cursor.pull(Math.min(this.skipped, longestPull));
        this.pass.drop(passed);
        this.skipped = passed.length > 0 ? this.skipped - passed.length : 0;
        await this.pass.pause();
      }
      [this.waiting] = await this.cursor.pull(1);
    } catch (error) {
      if (error !== this.pass.signal.reason) this.stop(asStatus(error));
      throw error;
    }
    if (!this.waiting) this.stop();
    return this.waiting;
  }

  private specsOf({ shapes }: Element): KnownSpec[] {
    return this.dataset.recipe.components.map(({ dtype }, at) => ({ dtype, shape: shapes[at] }));
  }

  private async tensorsOf(
    element: Element,
    specs: KnownSpec[],
    target?: LogicalDevice,
  ): Promise<Handle[]> {
    const tensors: Handle[] = [];
    try {
      for (const [at, spec] of specs.entries()) {
        const [tensor, { buffer }] = allocate(this.eager, spec, target);
        tensors.push(tensor);
        await this.fill(buffer, piecesOf(element, at));
      }
      return tensors;
    } catch (error) {
      releaseAll(tensors);
      throw error;
    }
  }

  private async fill(buffer: DeviceBuffer, pieces: Iterable<Uint8Array>): Promise<void> {
    let [written, staged] = [0, 0];
    for (let piece of pieces) {
      while (staged + piece.length >= staging.length) {
        const head = piece.subarray(0, staging.length - staged);
        if (staged > 0) staging.set(head, staged);
        buffer.write(written, staged > 0 ? staging : head);
        [written, staged, piece] = [written + staging.length, 0, piece.subarray(head.length)];
        await this.pass.pause();
      }
      staging.set(piece, staged);
      staged += piece.length;
    }
    if (staged > 0) buffer.write(written, staging.subarray(0, staged));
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
    this.dataset.release();
  }
}
