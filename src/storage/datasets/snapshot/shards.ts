/** Streams the elements of a saved dataset. No file stays open between two chunks. */

import type { Shape } from "../../../core/shape.ts";
import { asStatus, StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import type { Volume } from "../../files/volume.ts";
import { type Cursor, type Element, longestPull, type Pass } from "../dataset.ts";
import type { Chunks } from "./byte-reader.ts";
import { decompressed, workingBytes } from "./compression.ts";
import type { Column } from "./element-spec.ts";
import { ifNotFound } from "./layout.ts";
import { headerBytes, RecordReader } from "./records.ts";
import { TensorDecoder } from "./tensor-proto.ts";

/** TensorFlow takes turns among as many shards as its machine has CPUs. Ours is a fixed order. */
const shardsAtOnce = 64;
const [leastChunkBytes, mostChunkBytes] = [64 << 10, 8 << 20];
const mostPulledBytes = 1 << 20;
const [heapBytesOfElement, heapBytesOfTensor] = [200, 350];

export interface Snapshot {
  readonly files: Volume;
  readonly uri: string;
  readonly columns: readonly Column[];
  /** For each shard, its files in order. */
  readonly shards: readonly (readonly string[])[];
  /** Null if it is not known. */
  readonly length: number | null;
}

class StoredElement implements Element {
  constructor(
    readonly shapes: readonly Shape[],
    private readonly values: readonly Uint8Array[],
    readonly bytes: number,
    readonly heapBytes: number,
  ) {}

  contents(component: number): Uint8Array {
    return this.values[component];
  }
}

/** The records of one shard's files, one after another. */
class Shard {
  uri = "";
  /** Of the elements that have come from the current file. */
  count = 0;
  records: RecordReader | undefined;
  private opened = 0;
  private charged = 0;

  constructor(
    private readonly files: Volume,
    private readonly uris: readonly string[],
    private readonly pass: Pass,
    private readonly chunkBytes: number,
  ) {}

  async hasMore(): Promise<boolean> {
    while (!(await this.records?.hasMore())) {
      this.close();
      if (this.opened === this.uris.length) return false;
      await this.open(this.uris[this.opened++]);
    }
    return true;
  }

  close(): void {
    this.records?.close();
    this.pass.refund(this.charged);
    [this.records, this.charged] = [undefined, 0];
  }

  private async open(uri: string): Promise<void> {
    [this.uri, this.count] = [uri, 0];
    const [size, head] = await this.files.reading(
      uri,
      async (file) => [file.size, await file.read(0, Math.min(file.size, headerBytes))] as const,
    );
    const stored = this.chunksOf(uri, size);
    const { chunks, mostBytes } = decompressed(stored, head, size, this.pass);
    // The chunk in use and the one on its way.
    const needed = Math.min(size, 2 * this.chunkBytes) + (chunks === stored ? 0 : workingBytes);
    this.pass.charge(needed);
    this.charged = needed;
    this.records = new RecordReader(chunks, mostBytes, this.pass);
  }

  private async *chunksOf(uri: string, size: number): Chunks {
    // Short at first, so that a look at one element does not wait for many.
    for (let at = 0, length = leastChunkBytes; at < size; ) {
      const chunk = await this.files.reading(uri, async (file) => {
        if (file.size !== size) throw damaged("it changed while it was being read");
        return file.read(at, Math.min(length, size - at));
      });
      yield chunk;
      [at, length] = [at + chunk.length, Math.min(4 * length, this.chunkBytes)];
    }
  }
}

export class SnapshotCursor implements Cursor {
  private readonly decoders: readonly (TensorDecoder | null)[];
  private readonly chunkBytes: number;
  /** The shards that are taking turns. A place is empty until its turn comes. */
  private readonly cycle: (Shard | null)[];
  private turn = 0;
  private started = 0;
  private ended = 0;
  private count = 0;
  /** Charged for the element that is being read. */
  private bytes = 0;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly pass: Pass,
  ) {
    const charge = (bytes: number) => {
      pass.charge(bytes);
      this.bytes += bytes;
    };
    this.decoders = snapshot.columns.map(({ spec }) => spec && new TensorDecoder(spec, charge));
    this.cycle = snapshot.shards.slice(0, shardsAtOnce).map(() => null);
    const share = Math.floor(pass.available / (32 * Math.max(1, this.cycle.length)));
    this.chunkBytes = Math.max(leastChunkBytes, Math.min(mostChunkBytes, share));
  }

  async pull(most: number): Promise<Element[]> {
    await this.pass.pause();
    const elements = [];
    for (
      let bytes = 0;
      elements.length < Math.min(most, longestPull) && bytes < mostPulledBytes;
    ) {
      const element = await this.next().catch(ifNotFound(() => this.gone()));
      if (!element) break;
      elements.push(element);
      bytes += element.bytes + element.heapBytes;
    }
    return elements;
  }

  close(): void {
    for (const shard of this.cycle) shard?.close();
  }

  private async next(): Promise<Element | null> {
    const { snapshot, cycle } = this;
    const { files, shards, length, uri } = snapshot;
    while (this.ended < shards.length) {
      const place = this.turn++ % cycle.length;
      if (!cycle[place] && this.started < shards.length)
        cycle[place] = new Shard(files, shards[this.started++], this.pass, this.chunkBytes);
      const shard = cycle[place];
      if (!shard) continue;
      const element = await this.readFrom(shard);
      if (element && ++this.count > (length ?? Infinity))
        throw damaged(`${uri}: it has more than the ${length} elements that its metadata counts`);
      if (element) return element;
      cycle[place] = null;
      this.ended++;
    }
    if (this.count < (length ?? 0)) {
      const found = `its files end after ${this.count} of ${length} elements`;
      throw damaged(`${uri}: ${found}, so one of them is cut short or missing`);
    }
    return null;
  }

  private async readFrom(shard: Shard): Promise<Element | null> {
    const [shapes, values]: [Shape[], Uint8Array[]] = [[], []];
    let column = 0;
    try {
      if (!(await shard.hasMore())) return null;
      for (this.bytes = 0; column < this.decoders.length; column++) {
        const record = await (shard.records as RecordReader).read();
        const decoded = this.decoders[column]?.decode(record);
        if (!decoded) {
          this.pass.refund(record.length);
          continue;
        }
        this.bytes += record.length;
        shapes.push(decoded.shape);
        values.push(decoded.bytes);
      }
    } catch (thrown) {
      const error = asStatus(thrown);
      if (error.code === "INTERNAL" || error.message.startsWith(shard.uri)) throw error;
      const name = this.snapshot.columns[column].name.replace("element", `element ${shard.count}`);
      throw error.within(`${shard.uri}: ${name}`);
    }
    shard.count++;
    const heapBytes = heapBytesOfElement + heapBytesOfTensor * values.length;
    this.pass.charge(0, heapBytes);
    return new StoredElement(shapes, values, this.bytes, heapBytes);
  }

  private gone(): never {
    const message = `${this.snapshot.uri}: it has been replaced or deleted since it was loaded`;
    throw new StatusError("NOT_FOUND", message);
  }
}
