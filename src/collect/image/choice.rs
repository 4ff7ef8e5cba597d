//! Choosing one image among those that a layout, an archive or an index offers.

use super::layer::Layer;
use super::platform::{Fit, Platform};
use super::reference::Selector;
use crate::encoding::digest::Digest;
use crate::messages::error::{Error, Result};
use crate::messages::text::{self, counted};

/// The image that is going to be read.
pub(super) struct Chosen {
    /// The outermost index that led to it.
    pub(super) index: Option<Digest>,
    pub(super) manifest: Option<Digest>,
    pub(super) config: Digest,
    pub(super) platform: Platform,
    /// The lowest first.
    pub(super) layers: Vec<Layer>,
}

/// One of several images, and where to find the rest of it.
pub(super) struct Offer<T> {
    pub(super) names: Vec<String>,
    /// That of its manifest or, without one, of its configuration.
    pub(super) digest: Digest,
    pub(super) index: Option<Digest>,
    pub(super) platform: Platform,
    pub(super) rest: T,
}

/// A selector chooses first, and then the platform. A choice that stays open is an error, since the
/// user's engine could make it differently.
pub(super) fn choose<T>(
    mut offers: Vec<Offer<T>>,
    selector: Option<&Selector>,
    platform: Option<&Platform>,
) -> Result<Offer<T>> {
    if offers.is_empty() {
        return Err(Error::new(
            "it holds no image",
            "Check that it was written whole, and that it is a container image.",
        ));
    }
    if let Some(selector) = selector {
        let best = offers.iter().map(|offer| offer.fit(selector)).max();
        if best == Some(Fit::None) {
            return Err(open_choice("it has no such image", &offers));
        }
        offers.retain(|offer| Some(offer.fit(selector)) == best);
    }
    let first = &offers[0];
    let is_another = |offer: &Offer<T>| {
        offer.names != first.names
            && offer.index.unwrap_or(offer.digest) != first.index.unwrap_or(first.digest)
    };
    if platform.is_none() && offers.iter().any(is_another) {
        return Err(open_choice("it holds several images", &offers));
    }
    if platform.is_some() || are_several(&offers) {
        let wanted = platform.cloned().unwrap_or_else(Platform::of_this_machine);
        let best = offers.iter().map(|offer| offer.platform.fit(&wanted)).max();
        if best == Some(Fit::None) {
            let cause = format!("it has no image for {wanted}");
            return Err(open_choice(&cause, &offers));
        }
        offers.retain(|offer| Some(offer.platform.fit(&wanted)) == best);
    }
    if are_several(&offers) {
        let cause = format!("it holds {} that fit", counted(offers.len(), "image"));
        return Err(open_choice(&cause, &offers));
    }
    Ok(offers.swap_remove(0))
}

fn are_several<T>(offers: &[Offer<T>]) -> bool {
    offers.iter().any(|offer| offer.digest != offers[0].digest)
}

impl<T> Offer<T> {
    /// `1.0`, `app` and `app:1.0` all name `example.org/app:1.0`, unless another has just that name.
    fn fit(&self, selector: &Selector) -> Fit {
        let fit_of_name = |name: &str, tag: &str| {
            let ends_so = |name: &str| {
                (name.strip_suffix(tag))
                    .is_some_and(|start| start.is_empty() || start.ends_with([':', '/']))
            };
            if name == tag {
                Fit::Exact
            } else if ends_so(name) || name.rsplit_once(':').is_some_and(|(name, _)| ends_so(name))
            {
                Fit::Partial
            } else {
                Fit::None
            }
        };
        match selector {
            Selector::Digest(digest)
                if [Some(self.digest), self.index].contains(&Some(*digest)) =>
            {
                Fit::Exact
            }
            Selector::Digest(_) => Fit::None,
            Selector::Tag(tag) => (self.names.iter().map(|name| fit_of_name(name, tag)))
                .max()
                .unwrap_or(Fit::None),
        }
    }
}

fn open_choice<T>(cause: &str, offers: &[Offer<T>]) -> Error {
    let describe = |offer: &Offer<T>| {
        let name = offer.names.last().map(|name| text::shortened(name, 200));
        let platform = (offer.platform.is_stated()).then(|| format!("for {}", offer.platform));
        let parts = [name, platform, Some(format!("(sha256:{})", offer.digest))];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    };
    Error::new(
        format!(
            "{cause}; it has {}",
            text::some_of(offers.iter().map(describe), 20)
        ),
        "Choose one with :TAG or @sha256:HEX after the image, or with --platform.",
    )
}
