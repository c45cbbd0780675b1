"""Material properties from the MSD: moduli, viscosity and the gel point."""
