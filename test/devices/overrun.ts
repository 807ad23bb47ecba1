// Gives a kernel a result that is one element too short. scripts/sanitize.sh expects it to be caught.

import { makePlan } from "../../src/compiler/bind.ts";
import { lower } from "../../src/compiler/lower.ts";
import { TracingContext } from "../../src/graph/tracing-context.ts";
import { ones } from "../../src/ops/index.ts";
import { device, run } from "../support.ts";

const trace = new TracingContext("float32");
const { graph } = trace.finish([run(trace, () => ones({ shape: [1024] }))]);
const executable = await device.load(makePlan(lower(graph), { fuse: true }));
const [results, arena] = [[device.allocate(4 * 1023)], device.allocate(0)];
await executable.run({ parameters: [], results, arena, signal: new AbortController().signal });
