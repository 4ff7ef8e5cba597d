#!/usr/bin/env python3
"""Prints the rows about images in docs/speed.md.

    benches/images.py FOLDER

Needs what speed.py does, umoci, and syft from .ci/tools or on the PATH. What it prepares in FOLDER is used again, and
speed.py can share that folder.
"""

import os
import shutil
import sys
from pathlib import Path

import evidence
from measure import DISTPROOF, build, compare, faster, memory, shell

TOOLS = os.environ.get("DISTPROOF_TOOLS", Path.home() / ".cache/distproof-ci/tools")


def make_image() -> None:
    """`minimal.oci` has one gzip layer. `full.oci` has a second one, which adds Python and nginx."""
    if not Path("layout").exists():
        shell(
            """
            rm -rf layout.new unpacked; umoci init --layout layout.new; umoci new --image layout.new:empty
            umoci unpack --image layout.new:empty unpacked
            for name in minimal full; do
                rm -rf unpacked/rootfs; cp -a $name unpacked/rootfs
                umoci repack --refresh-bundle --image layout.new:$name unpacked
            done
            # syft reads only a layout that has one image.
            for name in minimal full; do
                rm -rf $name.oci; cp -a layout.new $name.oci
                for tag in $(umoci ls --layout layout.new | grep -vx $name); do umoci rm --image $name.oci:$tag; done
            done
            rm -rf unpacked; mv layout.new layout
            """
        )


def images() -> None:
    make_image()
    syft = shutil.which("syft", path=f"{TOOLS}/bin:{os.environ['PATH']}")
    if syft is None:
        raise SystemExit("syft is not installed; run .ci/tools")
    os.environ["SYFT_CHECK_FOR_APP_UPDATE"] = "false"
    for name, what in [("minimal", "minimal Debian"), ("full", "Debian with Python and nginx")]:
        check = [DISTPROOF, "check", "--cache", "--image", f"{name}.oci"]
        ours, theirs = compare(check, [syft, "--quiet", f"oci-dir:{name}.oci"], runs=5)
        faster(f"`check --cache --image`, {what}, in {memory(check)} MiB", ours, "`syft`", theirs)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    if "DISTPROOF" not in os.environ:
        build("--bin", "distproof")
    evidence.begin_table(sys.argv[1])
    images()
