/**
 * Collectives among some tasks, made of MPI's tagged messages. MPI's own collectives match by order
 * alone, so those of different groups, or of one backward pass, could not be under way together.
 */

import { bytesOf, type DType } from "../../core/dtype.ts";
import type { HandleName } from "./abi.ts";
import type { Message } from "./messages.ts";
import type { World } from "./world.ts";

const datatypes: Partial<Record<DType, HandleName>> = {
  int8: "MPI_INT8_T",
  int16: "MPI_INT16_T",
  int32: "MPI_INT32_T",
  int64: "MPI_INT64_T",
  uint8: "MPI_UINT8_T",
  uint16: "MPI_UINT16_T",
  uint32: "MPI_UINT32_T",
  uint64: "MPI_UINT64_T",
  float32: "MPI_FLOAT",
  float64: "MPI_DOUBLE",
  complex64: "MPI_C_FLOAT_COMPLEX",
  complex128: "MPI_C_DOUBLE_COMPLEX",
};

const operations = { sum: "MPI_SUM", prod: "MPI_PROD", min: "MPI_MIN", max: "MPI_MAX" } as const;

export type Merge = keyof typeof operations;

/** A tensor's addresses on this task. */
export interface Span {
  /** Of each member here that gives to it. */
  readonly from: readonly number[];
  readonly into: number;
  /** Of what one member gives. */
  readonly bytes: number;
  readonly dtype: DType;
}

/** Bytes from `start` on, of a span. */
interface Segment {
  readonly span: Span;
  readonly start: number;
  readonly bytes: number;
}

/** A segment is merged while it is in cache, and while the next ones travel. */
const [segmentBytes, segmentsInFlight] = [1 << 20, 4];
/** Of the widest dtype. */
const elementBytes = 16;

const pieceBytes = (bytes: number, tasks: number): number =>
  Math.ceil(bytes / tasks / elementBytes) * elementBytes;

function segmentsOf(spans: readonly Span[]): Segment[] {
  return spans.flatMap((span) =>
    Array.from({ length: Math.ceil(span.bytes / segmentBytes) }, (_, at) => {
      const start = at * segmentBytes;
      return { span, start, bytes: Math.min(segmentBytes, span.bytes - start) };
    }),
  );
}

/** What a reduction needs for the pieces that wait to be merged. */
export function scratchBytes(sizes: readonly number[], tasks: number): number {
  const widest = sizes.reduce((most, size) => Math.max(most, Math.min(size, segmentBytes)), 0);
  return segmentsInFlight * (tasks - 2) * pieceBytes(widest, tasks);
}

export class Transfer {
  /** Counts the buffers that have travelled. */
  static buffers = 0;
  /** In ascending order. */
  private readonly tasks: readonly number[];
  private readonly others: readonly number[];

  constructor(
    private readonly world: World,
    /** For each task, this one included, the first tag of the messages to it. */
    private readonly tags: ReadonlyMap<number, number>,
  ) {
    this.tasks = [...tags.keys()].sort((a, b) => a - b);
    this.others = this.tasks.filter((task) => task !== world.rank);
  }

  /**
   * Each task merges one piece of each segment, and sends the result to the others. It merges in the
   * order of the tasks, so an element's bits do not depend on where in a buffer it lies.
   */
  reduce(spans: readonly Span[], merge: Merge, scratch: number): Promise<void> {
    const { world, tasks, others } = this;
    const sizes = spans.map(({ bytes }) => bytes);
    const slotBytes = scratchBytes(sizes, tasks.length) / segmentsInFlight;
    return this.inSegments(spans, (segment, slot) => {
      const { from, into, dtype } = segment.span;
      const [start, bytes] = this.pieceOf(segment, world.rank);
      // The first to come from another task is one of the first two, whose order changes nothing.
      const landings = others.map((_, at) =>
        at === 0 ? into + start : scratch + slot * slotBytes + (at - 1) * bytes,
      );
      const rest = landings.slice(1);
      rest.splice(Math.max(0, tasks.indexOf(world.rank) - 1), 0, from[0] + start);
      const handles = [datatypes[dtype] as HandleName, operations[merge]].map(
        (name) => world.mpi.handles[name],
      );
      return {
        needed: others.map((task, at) => this.receive(task, 0, landings[at], bytes)),
        beside: others.flatMap((task) => {
          const [start, bytes] = this.pieceOf(segment, task);
          return [
            this.receive(task, 1, into + start, bytes),
            this.send(task, 0, from[0] + start, bytes),
          ];
        }),
        next: () => {
          const count = bytes / bytesOf(dtype);
          for (const address of count > 0 ? rest : [])
            world.mpi.call("MPI_Reduce_local", address, into + start, count, ...handles);
          return others.map((task) => this.send(task, 1, into + start, bytes));
        },
      };
    });
  }

  /** Each task passes one piece on, so that the sender's link carries the bytes at most twice. */
  broadcast(spans: readonly Span[], sender: number): Promise<void> {
    const { world, others } = this;
    const isSender = sender === world.rank;
    return this.inSegments(spans, (segment) => {
      const pieceOf = (task: number): [address: number, bytes: number] => {
        const [start, bytes] = this.pieceOf(segment, task);
        return [segment.span.into + start, bytes];
      };
      return {
        needed: isSender ? [] : [this.receive(sender, 0, ...pieceOf(world.rank))],
        beside: others.map((task) =>
          isSender ? this.send(task, 0, ...pieceOf(task)) : this.receive(task, 1, ...pieceOf(task)),
        ),
        next: () =>
          others.flatMap((task) =>
            task === sender ? [] : this.send(task, 1, ...pieceOf(world.rank)),
          ),
      };
    });
  }

  /** Puts each member's part at its rank. `homes` has each member's task. */
  gather(spans: readonly Span[], homes: readonly number[]): Promise<void> {
    return this.inSegments(spans, ({ span, start, bytes }) => ({
      needed: [
        ...homes.map((task, rank) =>
          this.receive(task, 0, span.into + rank * span.bytes + start, bytes),
        ),
        ...span.from.flatMap((from) =>
          this.tasks.map((task) => this.send(task, 0, from + start, bytes)),
        ),
      ],
      beside: [],
      next: () => [],
    }));
  }

  /** Once a segment's `needed` messages have ended, `next` gives those that follow from them. */
  private async inSegments(
    spans: readonly Span[],
    messagesOf: (
      segment: Segment,
      slot: number,
    ) => { needed: Message[]; beside: Message[]; next(): Message[] },
  ): Promise<void> {
    const { messages } = this.world;
    const underWay: Promise<void>[] = [];
    const waiting: { ready: Promise<void>; next(): Message[] }[] = [];
    const endOldest = async () => {
      const [{ ready, next }] = waiting.splice(0, 1);
      await ready;
      underWay.push(messages.post(next()));
    };
    Transfer.buffers += spans.length;
    for (const [at, segment] of segmentsOf(spans).entries()) {
      if (waiting.length === segmentsInFlight) await endOldest();
      const { needed, beside, next } = messagesOf(segment, at % segmentsInFlight);
      waiting.push({ ready: messages.post(needed), next });
      underWay.push(messages.post(beside));
    }
    while (waiting.length > 0) await endOldest();
    await Promise.all(underWay);
  }

  private pieceOf({ start, bytes }: Segment, task: number): [start: number, bytes: number] {
    const piece = pieceBytes(bytes, this.tasks.length);
    const offset = Math.min(bytes, piece * this.tasks.indexOf(task));
    return [start + offset, Math.min(piece, bytes - offset)];
  }

  private send(task: number, phase: 0 | 1, address: number, bytes: number): Message {
    const tag = (this.tags.get(task) as number) + phase;
    return { kind: "MPI_Isend", task, tag, address, bytes };
  }

  private receive(task: number, phase: 0 | 1, address: number, bytes: number): Message {
    const tag = (this.tags.get(this.world.rank) as number) + phase;
    return { kind: "MPI_Irecv", task, tag, address, bytes };
  }
}
