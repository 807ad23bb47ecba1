import assert from "node:assert/strict";
import { resolve } from "node:path";
import test from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { serve } from "../server/support.ts";

const fixtures = resolve("clients/python/tests/stored/fixtures");

test("tensors are saved and loaded, and freed with their scope", async (t) => {
  const { url } = await serve(t, { storage: ["mem://files", `${fixtures}?shared`] });
  const session = await tw.connect(url);
  await tw.scope(async () => {
    const { int8 } = await tw.io.load(`${fixtures}/tensorflow/dtypes`, { names: ["int8"] });
    await tw.io.save("x.npz", { layer: [int8, tw.asarray([1.5])] });
    const loaded = await tw.io.load("x.npz");
    assert.deepEqual([...(await loaded["layer/0"].data())], [-128, 127, 0, 1, 2, 100]);
    assert.deepEqual(await tw.add(loaded["layer/1"], 1).array(), [2.5]);
    await assert.rejects(tw.io.load("x.npz", { names: ["layer/2"] }), /did you mean "layer\/0"/);
    const strings = `${fixtures}/tensorflow/strings`;
    await assert.rejects(tw.io.load(strings), /tensor "grid": no tensor holds strings/);
    await assert.rejects(tw.io.load(strings, { exclude: ["grid"] }), /tensor "one"/);
    const rest = await tw.io.load(strings, { exclude: ["grid", "one"] });
    assert.deepEqual(Object.keys(rest), ["quantised"]);
    await tw.io.save("x.safetensors", rest, { metadata: { format: "pt" } });
    assert.deepEqual(await tw.io.metadata("x.safetensors"), { format: "pt" });
  });
  assert.equal((await session.stats()).liveTensors, 0);
  await session.close();
});
