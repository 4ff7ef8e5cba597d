//! What a report says of a chain's signatures and its date.

use std::collections::HashMap;

use super::locks;
use crate::messages::text;
use crate::verify::verdict::{Chain, ChainState, SignatureState, Signer, Verdict};

/// The key's fingerprint, with its owner's name beside it.
///
/// Anybody can give a key any name. Unless the policy approves the key, the name is therefore
/// shown as the key's own claim.
pub(in crate::report) fn key(signer: &Signer) -> String {
    let fingerprint = signer.primary.as_ref().unwrap_or(&signer.issuer);
    match signer.user_id.as_deref().map(without_address) {
        None => fingerprint.clone(),
        Some(owner) if signer.approved => format!("{fingerprint} {owner}"),
        Some(owner) => format!("{fingerprint}, which calls itself \"{owner}\""),
    }
}

/// The name in `Name <address>`, or all of a user ID that has another form.
fn without_address(user_id: &str) -> &str {
    let name = user_id
        .strip_suffix('>')
        .and_then(|rest| rest.rsplit_once(" <"));
    name.map_or(user_id, |(name, _)| name)
}

/// The key, whether its signature is good, and whether the policy approves it.
pub(in crate::report) fn describe(signer: &Signer) -> String {
    let check = match signer.signature() {
        SignatureState::UnknownKey => "unchecked",
        state => state.name(),
    };
    let approval = if signer.counted {
        "approved key"
    } else if signer.approved {
        "key named in the policy, not counted"
    } else {
        "key not approved"
    };
    format!("{}: {check} signature, {approval}", key(signer))
}

/// "of 2026-07-11, 167 days old".
pub(in crate::report) fn date(chain: &Chain) -> Option<String> {
    let (date, age) = chain.date.zip(chain.age_seconds)?;
    let direction = if age < 0 { "ahead" } else { "old" };
    Some(format!(
        "of {}, {} {direction}",
        date.strftime("%Y-%m-%d"),
        text::span(age)
    ))
}

/// Signed chains of which a report says the same. A repository stands alone. Packages that are signed
/// one by one can be thousands, so those with the same signers and state stand together.
pub(in crate::report) struct Alike<'a> {
    pub(in crate::report) first: &'a Chain,
    /// In the verdict, the first one's among them.
    pub(in crate::report) positions: Vec<usize>,
}

pub(in crate::report) fn alike(verdict: &Verdict) -> Vec<Alike<'_>> {
    let (mut groups, mut places): (Vec<Alike<'_>>, _) = (Vec::new(), HashMap::new());
    for (position, chain) in verdict.chains.iter().enumerate() {
        let signers: Vec<String> = chain.signers.iter().map(describe).collect();
        let step_state = chain.steps.first().map(|step| step.state.name());
        let key = (
            &chain.family,
            &chain.origin,
            &chain.state,
            step_state,
            &chain.not_current,
            signers,
        );
        let place = match chain.is_of_one_package() && locks::has_signed_text(chain) {
            true => *places.entry(key).or_insert(groups.len()),
            false => groups.len(),
        };
        match groups.get_mut(place) {
            Some(group) => group.positions.push(position),
            None => groups.push(Alike {
                first: chain,
                positions: vec![position],
            }),
        }
    }
    groups
}

/// What was signed and when, and whether the policy accepts it.
pub(in crate::report) fn of_chains(alike: &Alike<'_>) -> String {
    let chain = alike.first;
    let title = match (alike.positions.len(), &chain.origin) {
        (1, _) => chain.title.clone(),
        (count, None) => format!("{count} {} packages", chain.family),
        (count, Some(origin)) => format!("{count} {} packages of {origin}", chain.family),
    };
    let state = match (chain.state(), chain.not_current.first()) {
        (ChainState::Approved, Some(why)) => {
            format!("approved, but would not pass as current ({why})")
        }
        (ChainState::Approved, None) if chain.frozen => {
            "approved and frozen, and would pass as current".to_owned()
        }
        (ChainState::Approved, None) => "approved, and would pass as current".to_owned(),
        (ChainState::NotApproved, _) => "no publisher of the policy vouches for it".to_owned(),
        (ChainState::BadSignature, _) => "bad signature".to_owned(),
        (state, _) => state.name().to_owned(),
    };
    match date(chain) {
        Some(date) => format!("{title} {date}: {state}"),
        None => format!("{title}: {state}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::sample;

    #[test]
    fn only_an_approved_key_is_named_without_reserve() {
        let mut signer = sample::verdict().chains[0].signers[0].clone();
        signer.primary = Some("AB12".to_owned());
        signer.user_id = Some("Archive (12) <keys@example.org>".to_owned());
        assert_eq!(key(&signer), "AB12 Archive (12)");
        signer.approved = false;
        assert_eq!(key(&signer), "AB12, which calls itself \"Archive (12)\"");
        signer.user_id = None;
        assert_eq!(key(&signer), "AB12");
        assert_eq!(without_address("<keys@example.org>"), "<keys@example.org>");
    }
}
