//! The commands that repeat a tarball's chain by hand, with `sha512sum` and `tar`.

use crate::family::recipe::{FileChain, Recipe};
use crate::messages::text::shell_bytes;

impl Recipe for super::Npm {
    /// There are none for one of pnpm's shims, since no member has its bytes.
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let file = Some(chain.file).filter(|file| !file.by_installer)?;
        let (member, observed) = (shell_bytes(file.member.as_ref()?.as_bytes()), file.sha256?);
        Some(format!(
            r##"{}# 3. Its member has the hash that was observed. A program loses the CR of its first line.
mkdir "$w/root"; tar -xzf - --no-same-owner --strip-components=1 -C "$w/root" <"$w/archive"
chmod -R u+rX "$w/root"; member="$w/root"/{member}; test ! -L "$member"
{{ sha256sum <"$member"; sed '1s/^\(#!.*\)\r$/\1/' <"$member" | sha256sum; }} | grep -m1 {observed}
"##,
            chain.check_locked_archive()?
        ))
    }
}
