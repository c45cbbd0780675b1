"""Latent factors of many series: what else moves in a video, and forecasts. Arrays are shaped (time, series)."""
