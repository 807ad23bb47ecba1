import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import test from "node:test";
import { Ajv } from "ajv";
import { parse, parseAllDocuments } from "yaml";
import { isInstalled, own, shellIn } from "../../wheel-check/check.ts";

const operator = {
  module: "github.com/kubeflow/mpi-operator@v0.8.2",
  sum: "h1:7PVtV31iX3LSVW0BqRQ64w/NYNfAgP86Bmua2OEi5lg=",
};

const path = own("deploy/mpi-job.yaml");
const text = readFileSync(path, "utf8");
const objectOf = (kind, source = text) =>
  parseAllDocuments(source)
    .map((document) => document.toJS())
    .find((object) => object.kind === kind);

const job = objectOf("MPIJob");
const { Launcher, Worker } = job.spec.mpiReplicaSpecs;

/** A CRD leaves unknown fields to kubectl, which refuses them. So must the schema here. */
function closed(schema) {
  if (schema.items) return { ...schema, items: closed(schema.items) };
  if (schema.additionalProperties) {
    return { ...schema, additionalProperties: closed(schema.additionalProperties) };
  }
  if (!schema.properties) return schema;
  const fields = Object.entries(schema.properties).map(([name, field]) => [name, closed(field)]);
  return { ...schema, properties: Object.fromEntries(fields), additionalProperties: false };
}

const skip = !isInstalled("go") && "needs go";

/** Go keeps the module in its cache, so it is fetched once. */
async function operatorFile(file) {
  const answer = await shellIn(tmpdir())("go", "mod", "download", "-json", operator.module);
  const { Dir, Sum } = JSON.parse(answer);
  assert.equal(Sum, operator.sum);
  return readFileSync(join(Dir, file), "utf8");
}

test("the MPIJob fits the operator's schema, and a misspelt one fails", { skip }, async () => {
  const definition = await operatorFile("manifests/base/kubeflow.org_mpijobs.yaml");
  const { group, versions } = parse(definition).spec;
  const { schema } = versions.find(({ name }) => job.apiVersion === `${group}/${name}`);
  // Kubernetes adds keywords and formats of its own to JSON Schema.
  const ajv = new Ajv({ strict: false, validateFormats: false });
  const validate = ajv.compile(closed(schema.openAPIV3Schema));
  const faultsOf = (object) => (validate(object) ? "" : JSON.stringify(validate.errors));

  assert.equal(faultsOf(job), "");
  for (const [right, wrong, fault] of [
    ["slotsPerWorker:", "slotPerWorker:", /slotPerWorker/],
    ["readinessProbe:", "readynessProbe:", /readynessProbe/],
    ["mpiImplementation: MPICH", "mpiImplementation: mpich", /mpiImplementation.*enum/],
    ['value: "2"', "value: 2", /must be string/],
  ]) {
    assert.match(faultsOf(objectOf("MPIJob", text.replace(right, wrong))), fault);
  }
});

test("the Service selects worker 0, and the network policy the whole job", { skip }, async () => {
  const constants = await operatorFile("pkg/apis/kubeflow/v2beta1/constants.go");
  const label = (name) => constants.match(`${name}Label = "(.+)"`)[1];
  const pods = { [label("JobName")]: job.metadata.name };
  const first = { ...pods, [label("JobRole")]: "worker", [label("ReplicaIndex")]: "0" };
  assert.deepEqual(objectOf("Service").spec.selector, first);
  const { podSelector, ingress } = objectOf("NetworkPolicy").spec;
  assert.deepEqual(podSelector.matchLabels, pods);
  assert.deepEqual(ingress[0].from, [{ podSelector }]);
});

test("the objects beside the MPIJob fit the API's schemas", async () => {
  const report = await shellIn(tmpdir())(own(".venv/bin/kubernetes-validate"), "--strict", path);
  const passed = [...report.matchAll(/passed for resource (\w+)/g)].map(([, kind]) => kind);
  assert.deepEqual(passed, ["service", "networkpolicy"]);
});

test("each worker gets one task, with its threads and the checkpoints' volume", () => {
  const [{ args, env }] = Launcher.template.spec.containers;
  const [{ resources, volumeMounts }] = Worker.template.spec.containers;
  const setting = (name) => env.find((entry) => entry.name === `TENSORWIRE_${name}`).value;
  assert.equal(job.spec.slotsPerWorker, 1);
  assert.equal(args[0].match(/mpiexec .*-n (\d+) tensorwire serve/)[1], String(Worker.replicas));
  assert.equal(setting("THREADS"), resources.limits.cpu);

  const mount = volumeMounts.find(({ mountPath }) => mountPath === setting("STORAGE"));
  const volume = Worker.template.spec.volumes.find(({ name }) => name === mount.name);
  const manual = readFileSync(own("docs/deployment.md"), "utf8");
  const claim = parse(/<<EOF\n(.*?)EOF/s.exec(manual)[1]);
  assert.deepEqual(claim.spec.accessModes, ["ReadWriteMany"]);
  assert.equal(volume.persistentVolumeClaim.claimName, claim.metadata.name);
});

test("the token and the key are files of a Secret, and not in what mpiexec sends", () => {
  const [{ env, envFrom }] = Launcher.template.spec.containers;
  assert.equal(envFrom, undefined);
  assert.doesNotMatch(JSON.stringify(env), /secretKeyRef|"TENSORWIRE_TOKEN"/);

  const { containers, volumes } = Worker.template.spec;
  const { name, secret } = volumes.find((volume) => volume.secret);
  const { mountPath } = containers[0].volumeMounts.find((mount) => mount.name === name);
  const manual = readFileSync(own("docs/deployment.md"), "utf8");
  const [command] = new RegExp(`create secret generic ${secret.secretName} .*\n.*`).exec(manual);
  const files = [...command.matchAll(/--from-literal=(\w+)=/g)].map(([, key]) =>
    join(mountPath, key),
  );
  const named = ["TENSORWIRE_TOKENS_FILE", "TENSORWIRE_CLUSTER_KEY_FILE"];
  assert.deepEqual(
    named.map((setting) => env.find((entry) => entry.name === setting).value),
    files,
  );
});
