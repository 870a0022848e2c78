"""Generated pavement images and a small checkpoint, for `crackqa demo`."""

from pathlib import Path

DEMO_CONFIG = Path(__file__).with_name("crackqa.toml")
