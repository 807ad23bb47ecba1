import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test from "node:test";
import { isInstalled, own, shellIn } from "../../wheel-check/check.ts";

const skip = !isInstalled("docker-compose") && "needs docker-compose";

test("Compose accepts the file, and refuses to serve without a token", { skip }, async () => {
  const config = (env) => shellIn(own("deploy"), env)("docker-compose", "config", "--format=json");
  const { tensorwire } = JSON.parse(await config({ TENSORWIRE_TOKEN: "secret" })).services;
  assert.deepEqual(tensorwire.environment, { TENSORWIRE_TOKEN: "secret" });
  assert.match(readFileSync(join(tensorwire.build.context, "Dockerfile"), "utf8"), /EXPOSE 7420/);
  await assert.rejects(config({}), /choose a token/);
});

test("the Kubernetes manifests fit the API's schemas, where a misspelt field does not", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "tensorwire-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const validate = (path) =>
    shellIn(folder)(own(".venv/bin/kubernetes-validate"), "--strict", path);
  const manifests = own("deploy/kubernetes.yaml");
  const misspelt = readFileSync(manifests, "utf8").replace("livenessProbe", "livenesProbe");
  writeFileSync(join(folder, "misspelt.yaml"), misspelt);
  const [report] = await Promise.all([
    validate(manifests),
    assert.rejects(validate("misspelt.yaml"), /livenesProbe/),
  ]);
  assert.match(report, /passed .*deployment\/tensorwire.*passed .*service\/tensorwire/s);
});
