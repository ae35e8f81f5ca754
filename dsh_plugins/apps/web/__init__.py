"""`dsh web`: the browser app. The server provides slots, and each view is a row that fills one."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
