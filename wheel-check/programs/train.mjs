// Fits a line with the installed package that the first argument names: embedded, if there is no URL.

const tw = await import(process.argv[2]);

const url = process.env.TENSORWIRE_URL;
const session = await (url ? tw.connect(url) : tw.embed());
const [x, y] = [tw.asarray([-1, 0, 1, 2]), tw.asarray([-1, 1, 3, 5])];
const parameters = [new tw.Variable(tw.asarray(0.5)), new tw.Variable(tw.asarray(0.5))];
const [slope, intercept] = parameters;

const loss = () => tw.mean(tw.square(tw.subtract(tw.add(tw.multiply(slope, x), intercept), y)));

for (let step = 0; step < 100; step++) {
  const tape = new tw.GradientTape();
  const gradients = await tape.gradient(tape.record(loss), parameters);
  for (const [i, gradient] of gradients.entries())
    parameters[i].assignSub(tw.multiply(gradient, 0.1));
}
console.log(`y = ${(await slope.item()).toFixed(2)}x + ${(await intercept.item()).toFixed(2)}`);
await session.close();
