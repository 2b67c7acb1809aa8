"""Where things are. $BUILD names the build to run, as it does for make."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
POLICYSMD = BUILD / "bin/policysmd"
POLICYSM = BUILD / "bin/policysm"

# These are the same for every build.
LAB = ROOT / "build/lab"
MADTAP = LAB / "madtap.so"
FLOOR = LAB / "floor"
OPENSM = LAB / "opensm/usr/sbin/opensm"
OSMTEST = LAB / "opensm/usr/sbin/osmtest"
PROMTOOL = LAB / "prometheus/usr/bin/promtool"
