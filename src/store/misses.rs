//! Remembering for a while that a search of the network found nothing, so that a repeated run does
//! not wait for the same answer. It can withhold evidence for that long, and never supply any.

use std::fs;
use std::time::Duration;

use super::Store;
use crate::encoding::digest::Digest;

const MISSES: &str = "misses";
const LIFETIME: Duration = Duration::from_secs(3600);

impl Store {
    /// How long ago the same question went unanswered, if that was within the last hour.
    pub(crate) fn missed(&self, question: Digest) -> Option<Duration> {
        let mark = fs::metadata(self.folder.join(MISSES).join(question.to_string()));
        let age = mark.ok()?.modified().ok()?.elapsed().ok()?;
        (age < LIFETIME).then_some(age)
    }

    /// A failure to write costs a search, and no more.
    pub(crate) fn note_miss(&self, question: Digest) {
        let folder = self.folder.join(MISSES);
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let earlier = Digest::from_name(&entry.file_name().to_string_lossy());
            if earlier.is_some_and(|earlier| self.missed(earlier).is_none()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(question.to_string()), "\n"));
    }
}
