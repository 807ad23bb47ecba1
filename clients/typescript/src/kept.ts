/** Tensors and variables that the server keeps under names, for any of a tenant's sessions. */

import { sessionOf } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { revisions } from "./modes.ts";
import { isPlainObject } from "./nest.ts";
import { type Match, matched, misfit, requireFit } from "./nn/fitting.ts";
import { Module } from "./nn/module.ts";
import { byName, Tree } from "./nn/tree.ts";
import { optionsOf } from "./options.ts";
import { currentScope, owned, resuming } from "./scope.ts";
import { defaultSession, type Session } from "./session.ts";
import { type Spec, specOf } from "./spec.ts";
import { type Nest, Tensor } from "./tensor.ts";
import { Variable } from "./variable.ts";
import type { WaitOptions } from "./wire/channel.ts";

export interface Kept {
  readonly name: string;
  readonly bytes: number;
  /** By path. */
  readonly tensors: Record<string, Spec>;
}

interface Listing {
  readonly name: string;
  readonly bytes: number;
  readonly nesting: string;
  readonly tensors: (Spec & { path: string })[];
}

/** docs/protocol.md has the format. */
type Nesting =
  | string
  | Nesting[]
  | { tuple: Nesting[] }
  | { dict: [string | number, Nesting][] }
  | { value: unknown };

/** Adds the tensors to `found`. */
function nestingOf(value: unknown, path: unknown[], found: [string, Tensor][]): Nesting {
  const name = path.join(".");
  if (value instanceof Tensor) return found[found.push([name, value]) - 1][0];
  if (Array.isArray(value)) return value.map((x, at) => nestingOf(x, [...path, at], found));
  const items = value instanceof Module ? byName(new Tree(value).places) : value;
  if (isPlainObject(items))
    return { dict: Object.entries(items).map(([k, x]) => [k, nestingOf(x, [...path, k], found)]) };
  if (value === null || Number.isFinite(value) || ["string", "boolean"].includes(typeof value))
    return { value };
  throw invalid(`keep: ${name || "the value"} is not a tensor, a module or a nest of them`);
}

function nested(nesting: Nesting, tensors: Record<string, Tensor>): unknown {
  if (typeof nesting === "string") return tensors[nesting];
  if (Array.isArray(nesting)) return nesting.map((each) => nested(each, tensors));
  if ("dict" in nesting)
    return Object.fromEntries(nesting.dict.map(([key, each]) => [key, nested(each, tensors)]));
  return "tuple" in nesting ? nested(nesting.tuple, tensors) : nesting.value;
}

/**
 * Keeps a tensor, a variable, a module or a nest of them on the server, for `attach`. Nothing is
 * copied, so later assignments to the variables are kept too.
 */
export function keep(
  name: string,
  value: object,
  options?: WaitOptions & { overwrite?: boolean },
): Promise<void> {
  const { overwrite = false } = optionsOf("keep", options, ["overwrite", "signal"]);
  const found: [string, Tensor][] = [];
  const nesting = JSON.stringify(nestingOf(value, [], found));
  const tensors = found.map(([, tensor]) => tensor);
  const session = sessionOf(tensors);
  session.isSharing ||= tensors.some((tensor) => tensor instanceof Variable);
  const pairs = found.map(([path, tensor]) => [path, tensor.idIn(session, "keep")]);
  const command = ["keep", name, pairs, { nesting, overwrite }];
  const inputs = tensors.map(({ state }) => state);
  return resuming(session.channel.ask({ command, inputs }, options).then(() => {}));
}

/** All that this tenant keeps, sorted by name. */
export function kept(options?: WaitOptions): Promise<Kept[]> {
  const described = ({ name, bytes, tensors }: Listing): Kept => ({
    name,
    bytes: Number(bytes),
    tensors: Object.fromEntries(tensors.map((each) => [each.path, specOf(each)])),
  });
  const listed = defaultSession().channel.ask<Listing[]>({ command: ["kept"] }, options);
  return resuming(listed.then((all) => all.map(described)));
}

/** Removes a name. Its memory is freed once no session is attached. */
export function forget(name: string, options?: WaitOptions): Promise<void> {
  const forgotten = defaultSession().channel.ask({ command: ["forget", name] }, options);
  return resuming(forgotten.then(() => {}));
}

/** Makes a module use the kept variables, with no copy. If any does not fit, nothing changes. */
export function attach<M extends Module>(name: string, model: M, options?: WaitOptions): Promise<M>;
/** Gives what was kept, with no copy. A module comes back as an object by dotted paths. */
export function attach<T = Nest>(name: string, options?: WaitOptions): Promise<T>;
export function attach(name: string, second?: object, third?: WaitOptions): Promise<unknown> {
  const tree = second instanceof Module ? new Tree(second) : undefined;
  const options = optionsOf<WaitOptions>("attach", tree ? third : second, ["signal"]);
  const session = sessionOf(tree?.places.map(({ variable }) => variable) ?? []);
  const owner = currentScope();
  const finish = ([nesting, tensors]: [string, Record<string, Tensor>]) => {
    if (tree) {
      rebind(name, tree, tensors);
      return second;
    }
    for (const x of Object.values(tensors)) if (!(x instanceof Variable)) owned(x, owner);
    return nesting ? nested(JSON.parse(nesting), tensors) : tensors;
  };
  return resuming(attached(session, name, options).then(finish));
}

/** The nesting, and the tensors by path. A tied variable is one object. */
async function attached(
  session: Session,
  name: string,
  options: WaitOptions,
): Promise<[string, Record<string, Tensor>]> {
  const { channel } = session;
  const [{ nesting, tensors }] = await channel.ask<Listing[]>({ command: ["kept", name] }, options);
  const paths = tensors.map(({ path }) => path);
  const first = channel.reserveIds(paths.length);
  type Answer = Spec & { variable: boolean; first: number };
  const answers = await channel
    .ask<Answer[]>({ command: ["attach", first, name, paths] }, options)
    .catch((error) => {
      for (const at of paths.keys()) channel.free(first + at);
      throw error;
    });
  session.isSharing ||= answers.some(({ variable }) => variable);
  const made = answers.map((answer, at) =>
    answer.variable
      ? Variable.wrap(session, first + at, specOf(answer))
      : new Tensor(session, first + at, { spec: specOf(answer) }),
  );
  const tied = answers.map((answer, at) => made[answer.variable ? answer.first : at]);
  for (const [at, tensor] of made.entries()) if (tensor !== tied[at]) tensor.dispose();
  return [nesting, Object.fromEntries(paths.map((path, at) => [path, tied[at]]))];
}

/** The objects stay, so whatever else refers to them follows. */
function rebind(name: string, tree: Tree, tensors: Record<string, Tensor>): void {
  const [matches, unmatched] = matched(tree, tensors);
  const firsts = new Map<Tensor, Match>();
  const problemOf = (match: Match): string | undefined => {
    const { name, variable, value } = match;
    if (!(value instanceof Variable)) return `${name} is no variable`;
    const [own, theirs] = [variable, value].map((x) => firsts.get(x) ?? match);
    firsts.set(variable, own).set(value, theirs);
    if (own.value !== value) return `${name} is tied to ${own.name} only in the model`;
    if (theirs.variable !== variable)
      return `${name} is tied to ${theirs.name}, but not in the model`;
    return misfit(match);
  };
  try {
    const misshapen = matches.flatMap((match) => problemOf(match) ?? []);
    requireFit(`attaching "${name}"`, { ...unmatched, misshapen });
    revisions.count++;
    for (const { variable, value } of new Set(firsts.values())) variable.exchange(value);
  } finally {
    for (const tensor of Object.values(tensors)) tensor.dispose();
  }
}
