/**
 * Scopes free the tensors that were made in them. Browsers have no async context, and a scope that
 * stayed current while it waited would free other tasks' tensors. So it is current only while its
 * own code runs.
 */

import { leavesOf } from "./nest.ts";

interface Member {
  dispose(): void;
}

const owners = new WeakMap<object, Scope>();
let current: Scope | undefined;

export class Scope {
  private readonly parent = current;
  private members: Set<Member> | null = new Set();

  /** Runs `body` in this scope, as after an `await` of something other than this SDK. */
  run<T>(body: () => T): T {
    const before = current;
    current = this;
    try {
      return body();
    } finally {
      current = before;
    }
  }

  /** Lets the tensors in `nest` outlive this scope, and all that are around it. */
  keep<T>(nest: T): T {
    for (const leaf of leavesOf(nest)) disown(leaf as Member);
    return nest;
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

/** The current scope or, with none, the scope of an operand. */
export const scopeFor = (operands: readonly unknown[] = []): Scope | undefined =>
  current ?? operands.map((operand) => owners.get(operand as object)).find(Boolean);

export function disown(member: Member): void {
  owners.get(member)?.remove(member);
  owners.delete(member);
}

/** Code that awaits the result goes on in the scope that is current now. */
export function resuming<T>(promise: Promise<T>): Promise<T> {
  const scope = current;
  if (!scope) return promise;
  return new Promise((resolve, reject) => {
    // Settling queues the continuations, so they alone run between these two microtasks.
    const inScope = (settle: () => void) => {
      queueMicrotask(() => {
        current = scope;
      });
      settle();
      queueMicrotask(() => {
        current = undefined;
      });
    };
    promise.then(
      (value) => inScope(() => resolve(value)),
      (error) => inScope(() => reject(error)),
    );
  });
}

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
    const result = inner.run(() => body(inner));
    return (
      result instanceof Promise ? resuming(result.then(succeed, fail)) : succeed(result)
    ) as T;
  } catch (error) {
    return fail(error);
  }
}
