/** What each factorisation is given. `ir/factorization.ts` says what it leaves in each region. */

import type { Region } from "../../../../../ir/factorization.ts";
import type { Block } from "./block.ts";
import type { Schedule } from "./schedule.ts";

/** An operand, as one block for each plane. */
export type Input = readonly Block[];

/** They start undefined. `everything` is one row that holds them all. */
export type Results = Readonly<Record<Region | "everything", Block>>;

export type Method = (schedule: Schedule, inputs: readonly Input[], results: Results) => void;
