/** The things that a client has named. The client chooses the ids, so it need not wait for them. */

import { Accumulator } from "../../autodiff/accumulator.ts";
import { Tape } from "../../autodiff/tape.ts";
import { type Counted, releaseAll } from "../../core/counted.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { Tensor, Variable } from "../../ops/context.ts";
import { TracedFunction } from "../../ops/function.ts";
import { Optimizer } from "../../optim/optimizer.ts";
import { Dataset } from "../../storage/datasets/dataset.ts";
import { DatasetIterator } from "../../storage/datasets/iterator.ts";
import type { Quota } from "../limits.ts";
import { IdMap } from "./id-map.ts";

type Kind<T> = abstract new (...args: never[]) => T;

const nouns = new Map<Kind<Counted>, string>([
  [Tensor, "a tensor"],
  [Variable, "a variable"],
  [Tape, "a tape"],
  [Accumulator, "an accumulator"],
  [TracedFunction, "a function"],
  [Optimizer, "an optimiser"],
  [Dataset, "a dataset"],
  [DatasetIterator, "an iterator"],
]);

/** Far enough below 2^53 that counting on from an id stays exact. */
const isId = (value: unknown): value is number =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) < 2 ** 52;

/** A function keeps its graph alive, and an optimiser its variables. */
function weightOf(entry: unknown): number {
  if (entry instanceof TracedFunction) return 1 + entry.graph.nodes.length;
  return entry instanceof Optimizer ? entry.state.size : 1;
}

export function decodeId(value: unknown): number {
  if (isId(value)) return value;
  throw invalid(`an id must be a non-negative integer below 2^52, got ${quote(value)}`);
}

export class ObjectTable {
  /** Carries out the frees that come later in the batch, as far as no command needs their ids. */
  freeEarly = (): void => {};
  /** An error stands in for what a failed command would have made. */
  private readonly byId = new IdMap<Counted | StatusError>();
  /** Spans the ids that there was no room to spoil, and says why there was none. */
  private unspoiled?: { from: number; to: number; refusal: StatusError };

  constructor(private readonly quota: Quota) {}

  /** Takes over the references. If there is no room or an id is not free, it releases them all and throws. */
  bind(firstId: unknown, objects: readonly (Counted | null)[]): void {
    try {
      this.requireFree(firstId, objects.length);
      let weight = 0;
      for (let index = 0; index < objects.length; index++)
        if (objects[index]) weight += weightOf(objects[index]);
      if (!this.quota.hasRoom(weight)) this.freeEarly();
      this.quota.take(weight);
    } catch (error) {
      releaseAll(objects);
      throw error;
    }
    for (let index = 0; index < objects.length; index++) {
      const object = objects[index];
      if (object) this.byId.set((firstId as number) + index, object);
    }
  }

  requireFree(firstId: unknown, count: number): void {
    for (let id = decodeId(firstId), end = id + count; id < end; id++) {
      if (this.byId.get(id)) throw new StatusError("ALREADY_EXISTS", `id ${id} is already in use`);
    }
  }

  /** Later uses of these ids raise `error`. */
  spoil(firstId: unknown, count: number, error: StatusError): void {
    if (!isId(firstId)) return;
    for (let id = firstId; id < firstId + count; id++) {
      if (this.byId.get(id)) continue;
      if (this.quota.hasRoom(1)) {
        this.quota.used++;
        this.byId.set(id, error);
      } else {
        const { from = id, to = id, refusal = this.quota.refusal(1) } = this.unspoiled ?? {};
        this.unspoiled = { from: Math.min(from, id), to: Math.max(to, id), refusal };
      }
    }
  }

  /** `op` is named in a new error, but not in one that the id already stands for. */
  get<T extends Counted>(id: unknown, kind: Kind<T>, op?: string): T {
    const entry = this.byId.get(id);
    if (entry instanceof kind) return entry;
    if (entry instanceof StatusError) throw entry;
    const { unspoiled } = this;
    if (!entry && unspoiled && isId(id) && id >= unspoiled.from && id <= unspoiled.to)
      throw unspoiled.refusal;
    if (!entry) this.quota.requireRoom(1);
    const needs = `${op ? `${op}: ` : ""}needs ${nouns.get(kind)}`;
    if (!entry)
      throw new StatusError("NOT_FOUND", `${needs}, but id ${quote(id)} was freed or never made`);
    throw invalid(
      `${needs}, but id ${id} is ${[...nouns].find(([other]) => entry instanceof other)?.[1]}`,
    );
  }

  tensorOrVariable(id: unknown, op?: string): Tensor | Variable {
    const entry = this.byId.get(id);
    return entry instanceof Tensor || entry instanceof Variable ? entry : this.get(id, Tensor, op);
  }

  recorder(id: unknown): Tape | Accumulator {
    const entry = this.byId.get(id);
    return entry instanceof Accumulator ? entry : this.get(id, Tape);
  }

  entries(): [id: number, object: Counted | StatusError][] {
    return this.byId.entries();
  }

  all<T extends Counted>(kind: Kind<T>): T[] {
    return this.byId.entries().flatMap(([, entry]) => (entry instanceof kind ? [entry] : []));
  }

  /** Unknown ids are ignored, so a client can free without knowing which commands succeeded. */
  free(id: unknown): void {
    const entry = this.byId.get(id);
    if (!entry) return;
    this.byId.delete(id as number);
    this.quota.give(weightOf(entry));
    if (!(entry instanceof StatusError)) entry.release();
  }

  clear(): void {
    for (const [id] of this.byId.entries()) this.free(id);
  }
}
