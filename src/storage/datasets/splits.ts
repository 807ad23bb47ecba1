/**
 * Keeps a resumed run from splitting its rows anew, and then testing on what it trained on.
 *
 * A shuffle with no seed draws one, and a new process may draw another. So a checkpoint notes the
 * drawn seeds that split a dataset, and a run that resumes from it must split by the same ones.
 */

import { invalid, StatusError } from "../../core/status.ts";
import type { Dataset } from "./dataset.ts";

export interface Seed {
  readonly value: bigint;
  readonly isDrawn: boolean;
}

interface Shuffle extends Seed {
  /** Lives as long as any dataset or iterator that is made from it. */
  readonly dataset: Dataset;
}

interface Ancestry {
  readonly shuffles: readonly Shuffle[];
  /** A skip then resumes a run, and splits nothing. */
  readonly isRepeated: boolean;
}

function unmatched(saved: readonly bigint[], shuffles: readonly Shuffle[]): bigint[] {
  const left = saved.filter((seed) => shuffles.every(({ value }) => value !== seed));
  if (
    left.length === 0 ||
    shuffles.every(({ value, isDrawn }) => !isDrawn || saved.includes(value))
  )
    return left;
  throw new StatusError(
    "FAILED_PRECONDITION",
    "the checkpoint's run split a shuffle that had no seed, and this run's split would mix its " +
      `parts; to split as it did, give shuffle ${left.map((seed) => `seed=${seed}`).join(" or ")}`,
  );
}

/** One session's. */
export class Splits {
  private readonly ancestries = new WeakMap<Dataset, Ancestry>();
  private split: Shuffle[] = [];
  /** The seeds of the restored checkpoint that have not been used since. */
  private awaited: readonly bigint[] = [];

  /** Call it for each dataset that is made from another. */
  derive(
    made: Dataset,
    input: Dataset,
    how: { seed?: Seed; repeats: boolean; skips: boolean; shards: boolean },
  ): void {
    const { shuffles = [], isRepeated = false } = this.ancestries.get(input) ?? {};
    if (how.shards && shuffles.some(({ isDrawn }) => isDrawn))
      throw invalid(
        "shard: each process would draw its own order, and the shards would overlap; give shuffle a seed, or shard first",
      );
    if (how.skips && !isRepeated) {
      const added = shuffles.filter((shuffle) => !this.split.includes(shuffle));
      this.awaited = unmatched(this.awaited, added);
      this.split = [...this.alive(), ...added];
    }
    this.ancestries.set(made, {
      shuffles: how.seed ? [...shuffles, { ...how.seed, dataset: made }] : shuffles,
      isRepeated: isRepeated || how.repeats,
    });
  }

  seedsToSave(): bigint[] {
    const drawn = this.alive().flatMap(({ value, isDrawn }) => (isDrawn ? [value] : []));
    return [...new Set([...this.awaited, ...drawn])].sort((a, b) => (a < b ? -1 : 1));
  }

  /** Changes nothing if it refuses. */
  resume(saved: readonly bigint[]): void {
    this.awaited = unmatched(saved, this.alive());
  }

  private alive(): Shuffle[] {
    return this.split.filter(({ dataset }) => dataset.references > 0);
  }
}
