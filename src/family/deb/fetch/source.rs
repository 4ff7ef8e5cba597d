//! What every source of evidence can be asked. A source only finds bytes; the search checks them.

use crate::family::deb::prove::{Entry, Listing, Unapproved};
use crate::retain::Found;
use crate::verify::proof::Checksums;
use crate::verify::trust::Keyring;

/// Signed metadata, as a source has it.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) document: Found,
    /// `None` when the document is signed in the clear.
    pub(super) signature: Option<Found>,
    /// The packages that it is known to lead to; empty when that is unknown.
    pub(super) leads_to: Vec<String>,
}

pub(super) trait Source: Sync {
    /// For messages.
    fn name(&self) -> &str;

    /// Public keys that came with the evidence. They approve nothing.
    fn keys(&self) -> Keyring;

    fn offers(&self) -> Vec<Offer>;

    fn indexes(&self, offer: &Offer, listing: &Listing<Unapproved>) -> Vec<Found>;

    fn archives(&self, entry: &Entry<Unapproved>, signed: &Checksums) -> Vec<Found>;

    /// Downloads what it can of these archives, for [`Source::archives`] to find.
    fn fetch(&self, _entries: &[&Entry<Unapproved>]) {}
}
