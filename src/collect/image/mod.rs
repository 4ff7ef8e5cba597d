//! A container image as a subject, read in place on any platform.
//!
//! `local` or `registry` chooses one image and finds its layers. `layer` reads each of them once,
//! and `flatten` applies them to a file system in memory. `tree` shows that to the families, and
//! `record` writes it down as a root at rest. Nothing of a layer is ever written to a path that the
//! layer names.

mod archive;
mod blob;
mod choice;
mod damage;
mod documents;
mod file_system;
mod flatten;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod kept;
mod layer;
mod local;
mod oci;
mod platform;
mod record;
mod reference;
mod registry;
mod second_reading;
mod tar_reader;
mod tree;

use std::ffi::OsStr;
use std::time::Duration;

use self::choice::Chosen;
use self::layer::Layer;
use self::local::Local;
pub(crate) use self::local::looks_like_an_image;
pub(crate) use self::platform::Platform;
use self::reference::Reference;
use self::registry::Registry;
use self::tree::ImageTree;
use super::Watch;
use super::observing::observing;
use crate::messages::error::{Error, Result};
use crate::messages::progress::Progress;
use crate::verify::observation::{Image, Observation, SubjectKind};

/// Which image to observe.
pub(crate) struct Request<'a> {
    /// `PATH[:TAG]` or `docker://HOST/NAME[:TAG]`, or either with `@DIGEST`.
    pub(crate) reference: &'a OsStr,
    pub(crate) platform: Option<&'a Platform>,
    pub(crate) pulling: Pulling,
}

/// Whether a registry may be asked.
#[derive(Clone, Copy)]
pub(crate) enum Pulling {
    Forbidden,
    /// It may stay silent for this long.
    Allowed(Duration),
}

/// An image that has been observed, and whose files can still be read.
pub(crate) struct OpenImage {
    tree: ImageTree,
    /// Holds the layers that were pulled.
    _registry: Option<Registry>,
}

/// Observes every entry of an image's file system.
pub(crate) fn observe(
    request: &Request<'_>,
    watch: Watch,
    progress: &dyn Progress,
) -> Result<(Observation, OpenImage)> {
    let reference = Reference::parse(request.reference)?;
    let observed = observing(SubjectKind::Root, |observation| {
        let (chosen, registry) = choose(&reference, request, progress)?;
        let tree = ImageTree::of(&chosen.layers, chosen.config, progress)?;
        observation.image = Some(Image {
            manifest: chosen.manifest,
            index: chosen.index,
            config: chosen.config,
            platform: (chosen.platform.is_stated()).then(|| chosen.platform.to_string()),
            layers: chosen.layers.iter().map(Layer::name).collect(),
        });
        record::as_root_at_rest(&tree, &reference.to_string(), watch, observation)?;
        let image = OpenImage {
            tree,
            _registry: registry,
        };
        image.add_sha512(observation)?;
        image.tree.check_answers().map(|()| image)
    });
    observed.map_err(|error| error.about(format_args!("the image {reference}")))
}

fn choose(
    reference: &Reference,
    request: &Request<'_>,
    progress: &dyn Progress,
) -> Result<(Chosen, Option<Registry>)> {
    match (reference, request.pulling) {
        (Reference::Local(path, selector), _) => {
            progress.stage("Opening the image", 0);
            let chosen = Local::open(path)?.choose(selector.as_ref(), request.platform)?;
            Ok((chosen, None))
        }
        (Reference::Remote(..), Pulling::Forbidden) => Err(Error::new(
            "--offline forbids pulling it",
            "Leave --offline out, or give --image a copy from `docker save` or `skopeo copy`.",
        )),
        (Reference::Remote(repository, selector), Pulling::Allowed(timeout)) => {
            progress.stage("Pulling the image", 0);
            let registry = Registry::new(repository, timeout)?;
            Ok((registry.choose(selector, request.platform)?, Some(registry)))
        }
    }
}
