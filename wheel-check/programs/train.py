"""Fits a line with the installed client."""

import tensorwire as tw

x, y = tw.asarray([-1.0, 0.0, 1.0, 2.0]), tw.asarray([-1.0, 1.0, 3.0, 5.0])
slope, intercept = tw.Variable(0.0), tw.Variable(0.0)
optimizer = tw.optim.SGD([slope, intercept], lr=0.1)


@tw.function
def step() -> None:
    with tw.GradientTape() as tape:
        loss = tw.mean(tw.square(slope * x + intercept - y))
    optimizer.step(tape.gradient(loss, [slope, intercept]))


for _ in range(100):
    step()
print(f"y = {slope.item():.2f}x + {intercept.item():.2f}")
