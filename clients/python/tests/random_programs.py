"""Writes random Python functions of the kind that people trace."""

import random

import tensorwire as tw

TENSORS = ["a", "b", "c"]
VARIABLES = ["v", "w"]


@tw.custom_gradient
def doubled_slope(x):
    x *= 0.5
    return tw.tanh(x), lambda upstream: 2 * upstream * x


class Writer:
    """The function takes tensors `a` and `b`, a float `y`, an object `s` and a dict `d`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = 0

    def one_of(self, *forms):
        return self.random.choice(forms)()

    def number(self):
        return self.one_of(
            lambda: repr(round(self.random.uniform(-1, 1), 2)),
            lambda: self.random.choice(["y", "s.gain", "scale", "outer['bias']", "(1 - y / 3)"]),
            lambda: f"(y {self.random.choice(['>', '<=', '==', '!='])} 0.1)",
            lambda: "(((y > 0.1) + (y >= 0)) * 0.3)",
        )

    def tensor(self, depth=2):
        if depth == 0:
            return self.random.choice([*TENSORS, *VARIABLES, "d['k']", "s.weight", "closed"])

        def part():
            return self.tensor(self.random.randrange(depth))

        return self.one_of(
            lambda: f"({part()} {self.random.choice('+-*')} {part()})",
            lambda: f"({self.number()} {self.random.choice('+-*')} {part()})",
            lambda: f"tw.{self.random.choice(['tanh', 'stop_gradient', 'negative'])}({part()})",
            lambda: f"tw.where({part()} > 0, {part()}, {self.number()})",
            lambda: f"({part()}[::-1] + tw.mean({part()}))",
            lambda: f"({part()} * np.float32(0.5) + tw.random.uniform(3, dtype=a.dtype))",
            lambda: f"doubled_slope({part()})",
            lambda: f"tw.grad(lambda t: tw.sum(t * t * {part()}))(1 * {part()})",
            lambda: f"tw.jvp(lambda t: tw.tanh(t * {part()}), [1 * {part()}], [1 * {part()}])[1]",
        )

    def fresh(self):
        return f"tw.tanh({self.tensor()})"

    def block(self, count, depth, outermost=False):
        return [line for _ in range(count) for line in self.statement(depth, outermost)]

    def function(self, depth, head="a, b, c", tail="a, b, c"):
        self.functions += 1
        name = f"f{self.functions}"
        body = [*self.block(self.random.randint(1, 3), depth - 1), f"return {tail}"]
        return name, [f"def {name}({head}):", *(f"    {line}" for line in body)]

    def statement(self, depth, outermost):
        target, variable = self.random.choice(TENSORS), self.random.choice(VARIABLES)
        forms = [
            lambda: [f"{target} = {self.fresh()}"],
            lambda: [f"{target} {self.random.choice('+-*')}= {self.fresh()}"],
            lambda: [f"{target}[{self.random.choice(['0', '-1', '1:2'])}] = {self.fresh()}[1]"],
            lambda: [f"{variable}.{self.random.choice(['assign', 'assign_add'])}({self.fresh()})"],
        ]
        if outermost:
            forms.append(lambda: [f"d[{self.random.choice('kn')!r}] = {self.fresh()}"])
        if depth > 0:
            forms += [
                lambda: self.branch(depth),
                lambda: self.loop(depth),
                lambda: self.call(depth),
            ]
        return self.one_of(*forms)

    def branch(self, depth):
        (yes, first), (no, second) = self.function(depth), self.function(depth)
        test = self.random.choice([f"tw.sum({self.tensor(1)}) > 0", "y > 0.1"])
        return [*first, *second, f"a, b, c = tw.cond({test}, {yes}, {no}, a, b, c)"]

    def loop(self, depth):
        body, lines = self.function(depth, "i, a, b, c", "i + 1, a, b, c")
        test = f"lambda i, a, b, c: i < {self.random.randint(0, 3)}"
        return [*lines, f"_, a, b, c = tw.while_loop({test}, {body}, (0, a, b, c))"]

    def call(self, depth):
        name, lines = self.function(depth, tail="1 * c")
        return [*lines, f"c = traced({name})(a, b, c)"]


def program(seed):
    writer = Writer(seed)
    body = ["c = a * b", *writer.block(5, 2, True), "return tw.sum(a * v + b * w + c * d['k'])"]
    return "\n".join(["def main(a, b, y, s, d, *, scale=1):", *(f"    {line}" for line in body)])
