/** Trains the digit classifier on the server at TENSORWIRE_URL or, with none, in this process. */

import { readFile } from "node:fs/promises";
import * as tw from "tensorwire";
import { train } from "./digits.js";

const session = await (process.env.TENSORWIRE_URL ? tw.connect() : tw.embed());
await train(await readFile(new URL("../digits.csv", import.meta.url), "utf8"), console.log);
await session.close();
