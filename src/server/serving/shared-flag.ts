/** A thread that reads whether a function is shared. A header may take a second to parse. */

import { parentPort, workerData } from "node:worker_threads";

parentPort?.postMessage(JSON.parse(new TextDecoder().decode(workerData)).shared === true);
