/** What a batch's named commands have in common. */

import { attributed } from "../../core/status.ts";
import type * as attr from "../../ops/attrs.ts";
import type { Fields } from "../wire/tensors.ts";
import type { SessionState } from "./state.ts";

type Args = readonly unknown[];

/** What it returns, unless undefined, goes into the batch's results. */
export type Handler = (session: SessionState, args: Args) => unknown;

export interface Command {
  readonly run: Handler;
  /** How many ids it sets aside from its first argument on, to be spoiled if it fails. */
  makes?(args: Args): number;
  /** The parts of its arguments that may hold the ids of tensors. By default, any may. */
  uses?(args: Args): unknown;
  frees?(args: Args): Args;
  /** The slot that it puts an op in. */
  prepares?(args: Args): unknown;
}

export const makingOne = (run: Handler): Command => ({ run, makes: () => 1 });

export const lengthOf = (list: unknown): number => (Array.isArray(list) ? list.length : 0);

export function option<T>(options: Fields, name: string, type: attr.Attr<T>, absent?: T): T {
  return attributed(name, () => type.parse(options[name] ?? absent));
}

/** Commands that make nothing. */
export function commandsOf(handlers: Readonly<Record<string, Handler>>): Record<string, Command> {
  return Object.fromEntries(Object.entries(handlers).map(([name, run]) => [name, { run }]));
}
