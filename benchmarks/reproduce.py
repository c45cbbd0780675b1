"""Table 2 of Gu's talk: six processes at 500 × 500 × 500 with 50 particles, by the published and default methods."""

import aiuq_cli as aiuq

from markdown_rows import heading, show
from validate import TALK

METHODS = {
    "published, all q": {"method": "published", "particles": 50, "q_range": "all"},
    "published, reduced q": {"method": "published", "particles": 50, "q_range": "reduced"},
    "default": {},
}

if __name__ == "__main__":
    heading("process", "parameter", "truth", *METHODS)
    for seed, (model, values) in enumerate(TALK.values()):
        video, truth, _ = aiuq.simulate(model, values, size=500, frames=500, particles=50, seed=seed)
        fits = [aiuq.fit(video, model, **options).parameters for options in METHODS.values()]
        for place, name in enumerate(name.replace("tau", "rho") for name in values):
            cells = (fit[name].text() for fit in fits)
            show(model * (place == 0), name, f"{truth[name]:.3g}", *cells)
