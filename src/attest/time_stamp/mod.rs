//! Time stamps of RFC 3161, by which a third party says that a signature existed at some time.
//!
//! What is stamped is the SHA-256 of the signature's bytes, as in Sigstore.

mod authority;
mod messages;
mod roots;
mod token;

pub(crate) use self::authority::Authority;
pub(crate) use self::roots::Roots;
pub(crate) use self::token::{Stamped, Token};
