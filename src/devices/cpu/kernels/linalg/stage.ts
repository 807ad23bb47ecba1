/**
 * A factorisation is a list of loops that keep all their state in memory. A large one can then stop
 * after any round, which lets the pool cancel it or give other work a turn.
 */

import type { Expr, ExprLike, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import type { Region } from "../../../../ir/factorization.ts";
import type { Vector } from "./vector.ts";

/** One matrix of the batch. Its regions start as zeros, but for `work`. */
export interface Job extends Record<Region | "everything", Vector> {
  readonly code: LoopBuilder;
  readonly rows: Expr;
  readonly columns: Expr;
  readonly vectors: Expr;
  readonly input: Vector;
}

export interface Stage {
  rounds(job: Job): ExprLike;
  run(job: Job, round: Expr): void;
  /** Threads may share the rounds. */
  readonly independent?: boolean;
}

export const once = (run: (job: Job) => void): Stage => ({ rounds: () => 1, run });

export const eachRow = (run: Stage["run"]): Stage => ({ rounds: ({ rows }) => rows, run });

export const eachVector = (run: Stage["run"]): Stage => ({ rounds: ({ vectors }) => vectors, run });

export const independent = (stage: Stage): Stage => ({ ...stage, independent: true });
