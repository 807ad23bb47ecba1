/** A value that follows a task, for platforms that have no `AsyncLocalStorage`. */

export interface AsyncContext<T> {
  getStore(): T | undefined;
  run<R>(value: T, body: () => R): R;
  /** Makes `value` current for the code that awaits the result, where the platform would not. */
  resume?<R>(value: T, promise: Promise<R>): Promise<R>;
}

/** The value is lost at an `await`, unless `resume` carries it over. It never reaches another task. */
export class ResumedContext<T> implements AsyncContext<T> {
  private current?: T;

  getStore(): T | undefined {
    return this.current;
  }

  run<R>(value: T, body: () => R): R {
    const before = this.current;
    this.current = value;
    try {
      return body();
    } finally {
      this.current = before;
    }
  }

  resume<R>(value: T, promise: Promise<R>): Promise<R> {
    const maker = this.current;
    let shared = false;
    const resumed = new Promise<R>((resolve, reject) => {
      // Settling queues the continuations, so they alone run between these two microtasks.
      const within = (settle: () => void) => {
        queueMicrotask(() => {
          if (!shared) this.current = value;
        });
        settle();
        queueMicrotask(() => {
          this.current = undefined;
        });
      };
      promise.then(
        (result) => within(() => resolve(result)),
        (error) => within(() => reject(error)),
      );
    });
    // `await` and `then` both read this property at once, which shows who is waiting.
    return Object.defineProperty(resumed, "constructor", {
      get: () => {
        shared ||= this.current !== maker;
        return Promise;
      },
    });
  }
}
