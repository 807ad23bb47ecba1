import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test from "node:test";
import { parseAllDocuments } from "yaml";
import { isInstalled, own, shellIn } from "../../wheel-check/check.ts";

const skip = !isInstalled("docker-compose") && "needs docker-compose";

test("Compose accepts the file, and refuses to serve without a token", { skip }, async () => {
  const config = (env) => shellIn(own("deploy"), env)("docker-compose", "config", "--format=json");
  const { tensorwire } = JSON.parse(await config({ TENSORWIRE_TOKEN: "secret" })).services;
  const { TENSORWIRE_TOKEN, TENSORWIRE_STORAGE } = tensorwire.environment;
  assert.equal(TENSORWIRE_TOKEN, "secret");
  const volume = tensorwire.volumes.find(({ target }) => target === TENSORWIRE_STORAGE);
  assert.deepEqual([volume.type, volume.read_only], ["volume", undefined]);
  // Docker gives a new volume to root, unless the image has the folder.
  assert.ok(
    readFileSync(own("Dockerfile"), "utf8").includes(`STORAGE=${TENSORWIRE_STORAGE}\nRUN mkdir`),
  );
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
  assert.match(report, /passed .*statefulset\/tensorwire.*passed .*service\/tensorwire/s);
});

const objectsIn = (file) =>
  parseAllDocuments(readFileSync(own(`deploy/${file}`), "utf8")).map((each) => each.toJS());

test("deleting what any shipped file holds deletes no stored file", () => {
  const files = readdirSync(own("deploy")).filter((name) => name.endsWith(".yaml"));
  for (const { kind, spec } of files.flatMap(objectsIn)) {
    assert.ok(!["PersistentVolumeClaim", "PersistentVolume", "Namespace"].includes(kind), kind);
    assert.notEqual(spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted, "Delete");
  }
});

test("the pod's storage root is a claim that its user can write", () => {
  const [{ spec }, service] = objectsIn("kubernetes.yaml");
  const { containers, securityContext } = spec.template.spec;
  const root = containers[0].env.find(({ name }) => name === "TENSORWIRE_STORAGE").value;
  const mount = containers[0].volumeMounts.find(({ mountPath }) => mountPath === root);
  assert.equal(spec.volumeClaimTemplates[0].metadata.name, mount.name);
  assert.match(
    readFileSync(own("Dockerfile"), "utf8"),
    new RegExp(`USER ${securityContext.fsGroup}`),
  );
  assert.deepEqual(service.spec.selector, spec.template.metadata.labels);
});

test("no command in the docs looks our name up on a registry", () => {
  const pages = ["README.md", ...readdirSync(own("docs")).map((name) => `docs/${name}`)];
  const fetchers =
    "npx|uvx|pipx|npm (i|install|exec|pack|link)|pip (install|wheel)|docker (run|pull)";
  const byName = new RegExp(
    `\\b(${fetchers})( [^\`\\n|&]*)? (tensorwire[\\w.@=-]*)(?![\\w.@=:-])|npm pack CLONE`,
  );
  for (const page of pages.filter((name) => name.endsWith(".md")))
    assert.equal(
      byName.exec(readFileSync(own(page), "utf8").replaceAll("\\\n", ""))?.[0],
      undefined,
    );
});
