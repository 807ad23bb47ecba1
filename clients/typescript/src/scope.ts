/** Scopes free the tensors that were made in them. */

import { type AsyncContext, ResumedContext } from "./async-context.ts";
import { leavesOf } from "./nest.ts";

interface Member {
  dispose(): void;
}

const owners = new WeakMap<object, Scope>();
let context: AsyncContext<Scope> = new ResumedContext();

/** @internal */
export function carryScopesWith(native: AsyncContext<Scope>): void {
  context = native;
}

export class Scope {
  private readonly parent = context.getStore();
  private members: Set<Member> | null = new Set();

  /** Lets the tensors in `nest` outlive this scope, and all that are around it. */
  keep<T>(nest: T): T {
    for (const leaf of leavesOf(nest)) disown(leaf as Member);
    return nest;
  }

  /** For browsers: after `await scope.resume(promise)`, code is still in this scope. */
  resume<T>(promise: PromiseLike<T>): Promise<T> {
    const native = Promise.resolve(promise);
    return context.resume?.(this, native) ?? native;
  }

  /** @internal */
  add(member: Member): void {
    if (!this.members) this.parent?.add(member);
    else owners.set(member, this);
    this.members?.add(member);
  }

  /** @internal */
  remove(member: Member): void {
    this.members?.delete(member);
  }

  /** @internal The tensors in `result` pass to the scope around this one. */
  close(result?: unknown): void {
    const members = this.members ?? [];
    this.members = null;
    const kept = new Set(leavesOf(result));
    for (const member of members) {
      owners.delete(member);
      if (kept.has(member)) this.parent?.add(member);
      else member.dispose();
    }
  }
}

export const currentScope = (): Scope | undefined => context.getStore();

/** Gives the member to a scope, if there is one. */
export function owned<T extends Member>(member: T, owner = currentScope()): T {
  owner?.add(member);
  return member;
}

export function disown(member: Member): void {
  owners.get(member)?.remove(member);
  owners.delete(member);
}

/** Code that awaits the result goes on in the scope that is current now. */
export const resuming = <T>(promise: Promise<T>): Promise<T> =>
  currentScope()?.resume(promise) ?? promise;

/** Runs `body`, which may be async, and then frees the tensors that it made and did not return. */
export function scope<T>(body: (scope: Scope) => T): T {
  const inner = new Scope();
  const succeed = (result: unknown): unknown => {
    inner.close(result);
    return result;
  };
  const fail = (error: unknown): never => {
    inner.close();
    throw error;
  };
  try {
    const result = context.run(inner, () => body(inner));
    return (
      result instanceof Promise ? resuming(result.then(succeed, fail)) : succeed(result)
    ) as T;
  } catch (error) {
    return fail(error);
  }
}
