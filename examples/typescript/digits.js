/** The digit classifier of `../digits.py`, for Node and for browsers. It needs an open session. */

import * as tw from "tensorwire/client";

const widths = [64, 128, 64, 10];
const epochs = 40;
const batch = 32;
const heldOut = 360;

function load(csv) {
  const lines = csv.split("\n").filter((line) => /^\d/.test(line));
  const rows = lines.map((line) => line.split(",").map(Number));
  return {
    images: tw.asarray(rows.map((row) => row.slice(0, -1).map((pixel) => pixel / 16))),
    labels: tw.asarray(Int32Array.from(rows, (row) => row.at(-1))),
  };
}

function makeLayers() {
  return widths.slice(1).map((outputs, at) => ({
    weights: new tw.Variable(
      tw.random.normal([widths[at], outputs], { stddev: Math.sqrt(2 / widths[at]) }),
    ),
    bias: new tw.Variable(tw.zeros(outputs)),
  }));
}

function logits(layers, images) {
  return layers.reduce(
    (x, { weights, bias }, at) => tw.add(tw.matmul(at > 0 ? tw.nn.relu(x) : x, weights), bias),
    images,
  );
}

/** Trains on the text of `digits.csv`, and passes each line of progress to `log`. */
export function train(csv, log) {
  return tw.scope(async () => {
    tw.random.seed(0);
    const { images, labels } = load(csv);
    const order = tw.random.permutation(labels.shape[0]);
    const [testing, training] = [tw.slice(order, [0, heldOut]), tw.slice(order, [heldOut])];
    const pick = (rows) => [tw.take(images, rows, { axis: 0 }), tw.take(labels, rows)];

    const layers = makeLayers();
    const optimizer = new tw.optim.SGD(layers, 0.2);
    const lossAndGradients = tw.valueAndGrad((layers, x, y) =>
      tw.mean(tw.nn.sparseSoftmaxCrossEntropy(logits(layers, x), y)),
    );
    const step = tw.function((rows) => {
      const [loss, gradients] = lossAndGradients(layers, ...pick(rows));
      optimizer.step(gradients);
      return loss;
    });

    const steps = Math.floor((labels.shape[0] - heldOut) / batch);
    for (let epoch = 1; epoch <= epochs; epoch++) {
      const loss = await tw.scope(async () => {
        optimizer.lr.assign(0.2 * (1 - (epoch - 1) / epochs));
        const shuffled = tw.slice(tw.random.permutation(training), [0, steps * batch]);
        const batches = await tw.unstack(tw.reshape(shuffled, [steps, batch]));
        return tw.mean(tw.stack(batches.map((rows) => step(rows)))).item();
      });
      log(`epoch ${epoch}/${epochs}  loss ${loss.toFixed(4)}`);
    }

    const [x, y] = pick(testing);
    const correct = tw.equal(tw.argmax(logits(layers, x), { axis: 1 }), y);
    log(`test accuracy: ${(await tw.mean(correct).item()).toFixed(4)}`);
  });
}
