/** The digit classifier of `../digits.py`, for Node and for browsers. It needs an open session. */

import * as tw from "tensorwire/client";

const { Linear, relu, Sequential } = tw.nn;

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

/** Trains on the text of `digits.csv`, and passes each line of progress to `log`. */
export function train(csv, log) {
  return tw.scope(async () => {
    tw.random.seed(0);
    const { images, labels } = load(csv);
    const order = tw.random.permutation(labels.shape[0]);
    const [testing, training] = [tw.slice(order, [0, heldOut]), tw.slice(order, [heldOut])];
    const pick = (rows) => [tw.take(images, rows, { axis: 0 }), tw.take(labels, rows)];

    const steps = Math.floor((labels.shape[0] - heldOut) / batch);
    const hidden = [new Linear(64, 128), relu, new Linear(128, 64), relu];
    const model = new Sequential(...hidden, new Linear(64, 10));
    const optimizer = new tw.optim.SGD(model, tw.optim.linearSchedule(0.3, 0, epochs * steps));
    const lossAndGradients = tw.valueAndGrad((m, x, y) => tw.nn.crossEntropy(m.forward(x), y));
    const step = tw.function((rows) => {
      const [loss, gradients] = lossAndGradients(model, ...pick(rows));
      optimizer.step(gradients);
      return loss;
    });

    for (let epoch = 1; epoch <= epochs; epoch++) {
      const loss = await tw.scope(async () => {
        const shuffled = tw.slice(tw.random.permutation(training), [0, steps * batch]);
        const batches = await tw.unstack(tw.reshape(shuffled, [steps, batch]));
        return tw.mean(tw.stack(batches.map((rows) => step(rows)))).item();
      });
      log(`epoch ${epoch}/${epochs}  loss ${loss.toFixed(4)}`);
    }

    const [x, y] = pick(testing);
    const correct = tw.equal(tw.argmax(model.forward(x), { axis: 1 }), y);
    log(`test accuracy: ${(await tw.mean(correct).item()).toFixed(4)}`);
  });
}
