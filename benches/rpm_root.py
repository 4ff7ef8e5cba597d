"""A root of RPM packages with real files, for the benchmark: a Debian root, packed anew by rpmbuild."""

import os
from pathlib import Path

from measure import shell


def files_of(package: str) -> list[str]:
    """The real paths of its files and links in the root `full`."""
    top = os.path.abspath("full")
    listed = (Path(top + path) for path in shell(f"dpkg-query --root full -L {package}").splitlines() if path.startswith("/"))
    real = {str(path.parent.resolve() / path.name) for path in listed if path.is_symlink() or path.is_file()}
    # A specification has its own meaning for these characters.
    return sorted(path.removeprefix(top) for path in real if path.startswith(top) and not set(path) & set('[]%*?"\\{} '))


def make() -> None:
    """Writes `rpm-root`, and `rpm-policy.toml`, which approves the key that signed its packages."""
    if Path("rpm-policy.toml").exists():
        return
    shell("rm -rf rpm-build rpm-root; mkdir -p rpm-build/specs rpm-root; mkdir -m700 rpm-build/gnupg")
    taken: set[str] = set()
    for package in shell("dpkg-query --root full -W -f '${Package}\\n'").split():
        files = [path for path in files_of(package) if path not in taken]
        taken.update(files)
        listing = Path(f"rpm-build/specs/{package}.list").absolute()
        listing.write_text("".join(f"{path}\n" for path in files))
        Path(f"rpm-build/specs/{package}.spec").write_text(
            f"Name: {package}\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nAutoReqProv: no\n%description\n"
            f"%install\ntar -c -C {os.path.abspath('full')} -T <(cut -c2- {listing}) | tar -x -C %buildroot\n"
            + (f"%files -f {listing}\n" if files else "%files\n")
        )
    settings = ["_topdir $PWD/rpm-build", "_buildshell /bin/bash", "__os_install_post %nil", "_build_id_links none", "_binary_payload w1.zstdio"]
    defines = " ".join(f'-D "{setting}"' for setting in settings)
    shell(f"""export GNUPGHOME=$PWD/rpm-build/gnupg; trap 'gpgconf --kill all' EXIT
        gpg -q --batch --passphrase '' --quick-generate-key benchmark rsa4096 sign never; gpg -a --export >rpm-key.asc
        for spec in rpm-build/specs/*.spec; do rpmbuild --quiet -bb {defines} $spec 2>/dev/null; done
        rpmsign -D '__gpg /usr/bin/gpg' -D '_gpg_name benchmark' --addsign rpm-build/RPMS/*/*.rpm >/dev/null 2>&1
        rpm="rpm --root $PWD/rpm-root --dbpath /var/lib/rpm"
        $rpm --import rpm-key.asc; $rpm --force-debian -i --nodeps --noscripts rpm-build/RPMS/*/*.rpm 2>/dev/null
        fingerprint=$(gpg -k --with-colons | awk -F: '$1 == "fpr" {{ print $10 }}')
        printf 'version = 1\\n[[publisher]]\\nname = "Benchmark"\\nkeyring = "rpm-key.asc"\\nfingerprints = ["%s"]\\n' $fingerprint >rpm-policy.toml""")
