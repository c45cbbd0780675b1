"""Markdown tables, printed a row at a time."""


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    show(*cells)
    show(*["---"] * len(cells))
