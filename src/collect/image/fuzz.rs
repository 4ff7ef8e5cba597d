//! The parsers of images, for the fuzz target.

#![allow(clippy::expect_used)]

use std::path::Path;

use super::blob::Blob;
use super::documents::{Config, Document, SavedImage};
use super::layer::Layer;
use super::registry::challenge::Challenge;
use super::tree::ImageTree;
use super::{Pulling, Request, record};
use crate::collect::Watch;
use crate::encoding::digest::Digest;
use crate::messages::progress::Progress;
use crate::verify::observation::{Observation, SubjectKind};

/// Takes the input as each kind of document, as an archive, and as a layer that is applied twice.
/// A fuzzer cannot make digests fit, so the layer gets its own.
pub(crate) fn parse(input: &[u8], progress: &dyn Progress) {
    let _ = (Document::parse(input), Config::parse(input));
    let _ = SavedImage::parse_list(input);
    let _ = Challenge::parse(&String::from_utf8_lossy(input));

    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(file.path(), input).expect("room for the input");
    let watch = Watch {
        imports: true,
        writes: false,
        ..Watch::default()
    };
    let request = Request {
        reference: file.path().as_os_str(),
        platform: None,
        pulling: Pulling::Forbidden,
    };
    let of_archive = super::observe(&request, watch, progress).ok();
    let of_layer = as_layer(file.path(), Digest::of(input), watch, progress);
    let observations = of_archive.map(|(observation, _)| observation).into_iter();
    for written in (observations.chain(of_layer)).flat_map(|observation| observation.to_json()) {
        Observation::from_json(&written).expect("what is written can be read");
    }
}

fn as_layer(
    path: &Path,
    diff_id: Digest,
    watch: Watch,
    progress: &dyn Progress,
) -> Option<Observation> {
    let layer = Layer {
        blob: Blob::whole_file(path).ok()?,
        digest: None,
        diff_id,
    };
    let tree = ImageTree::of(&[layer.clone(), layer], diff_id, progress).ok()?;
    let mut observation = Observation::empty(SubjectKind::Root, jiff::Timestamp::UNIX_EPOCH);
    record::as_root_at_rest(&tree, "image", watch, &mut observation).ok()?;
    tree.check_answers().expect("a layer reads the same twice");
    Some(observation)
}
