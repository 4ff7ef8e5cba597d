//! The commands that repeat a wheel's chain by hand, with `sha256sum` and `unzip`.

use crate::family::recipe::{FileChain, Recipe};
use crate::messages::text::shell_bytes;

impl Recipe for super::Pypi {
    /// There are none for a script that an installer wrote, since no member has its bytes.
    fn commands(&self, chain: &FileChain<'_>) -> Option<String> {
        let file = Some(chain.file).filter(|file| !file.by_installer)?;
        let (member, observed) = (shell_bytes(file.member.as_ref()?.as_bytes()), file.sha256?);
        Some(format!(
            r#"{}# 3. Its member has the hash that was observed.
unzip -qo "$w/archive" -d "$w/root"; test ! -L "$w/root"/{member}
sha256sum <"$w/root"/{member} | grep {observed}
"#,
            chain.check_locked_archive()?
        ))
    }
}
