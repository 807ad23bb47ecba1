"""Draws the README's chart: for each program, bars for tensorwire's two modes and each peer."""

# For each engine and program, the milliseconds of a step.
Medians = dict[str, dict[str, float]]

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 3, 290, 116, 130, 18
PEERS = {"jax": "JAX", "tensorflow": "TensorFlow", "torch": "PyTorch"}


def _bars(medians: Medians, title: str) -> dict[str, float]:
    """A peer shows the faster of its modes."""
    bars: dict[str, float] = {}
    for name, row in medians.items():
        library, mode = name.split("-")
        label = PEERS.get(library, f"{library}, {mode}")
        bars[label] = min(row[title], bars.get(label, row[title]))
    return bars


def _panel(title: str, bars: dict[str, float]) -> str:
    parts = [f'<text y="12" font-weight="bold">{title}</text>']
    for row, (label, ms) in enumerate(bars.items(), 1):
        top, width = row * ROW_HEIGHT + 2, BAR_WIDTH * ms / max(bars.values())
        colour = "#1f6fd0" if label.startswith("tensorwire") else "#a8b0ba"
        parts += [
            f'<text y="{top + 11}">{label}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="14" fill="{colour}"/>',
            f'<text x="{LABEL_WIDTH + width + 4:.1f}" y="{top + 11}">{ms:.3g}</text>',
        ]
    return "".join(parts)


def draw(medians: Medians) -> str:
    panels = {title: _bars(medians, title) for title in next(iter(medians.values()))}
    panel_height = (max(map(len, panels.values())) + 2) * ROW_HEIGHT
    width, height = COLUMNS * PANEL_WIDTH + 16, -(-len(panels) // COLUMNS) * panel_height + 40
    heading = "Milliseconds a step. tensorwire is timed through HTTP, and its peers in process."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        f'<title>{heading}</title><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="22">{heading}</text>',
    ]
    for at, (title, bars) in enumerate(panels.items()):
        left, top = 12 + at % COLUMNS * PANEL_WIDTH, 38 + at // COLUMNS * panel_height
        lines.append(f'<g transform="translate({left} {top})">{_panel(title, bars)}</g>')
    return "\n".join([*lines, "</svg>\n"])
