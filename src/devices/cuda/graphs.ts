/** Replays a hot plan's launches as one CUDA graph. */

import { LRUCache } from "lru-cache";
import { constants } from "./native/bindings.ts";
import { word } from "./native/library.ts";
import type { Stream } from "./stream.ts";

/** A loop's buffers take turns among a few addresses. */
const mostKept = 16;
const seenOnce = 0n;

export class Graphs {
  private readonly graphs = new LRUCache<string, bigint>({
    max: mostKept,
    dispose: (graph) => {
      if (graph !== seenOnce) this.stream.unattended((driver) => driver.cuGraphExecDestroy(graph));
    },
  });

  constructor(private readonly stream: Stream) {}

  /**
   * Equal keys mean that `enqueue` makes the same calls. The first time, this launches nothing and
   * gives false: the plan may not be hot, and cuBLAS loads its kernels best outside a capture.
   */
  replay(key: string, enqueue: () => void): boolean {
    let graph = this.graphs.get(key);
    if (graph === undefined) {
      this.graphs.set(key, seenOnce);
      return false;
    }
    if (graph === seenOnce) {
      graph = this.capture(enqueue);
      this.graphs.set(key, graph);
    }
    this.stream.driver.cuGraphLaunch(graph, this.stream.handle);
    return true;
  }

  clear(): void {
    this.graphs.clear();
  }

  private capture(enqueue: () => void): bigint {
    const { driver, handle } = this.stream;
    let graph = 0n;
    driver.cuStreamBeginCapture_v2(handle, constants.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    try {
      try {
        enqueue();
      } finally {
        graph = word((out) => driver.cuStreamEndCapture(handle, out));
      }
      return word((out) => driver.cuGraphInstantiateWithFlags(out, graph, 0));
    } finally {
      if (graph !== 0n) driver.cuGraphDestroy(graph);
    }
  }
}
