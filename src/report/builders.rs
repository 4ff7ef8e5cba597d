//! A policy's builders and unpacked archives in words.

use super::policy::list;
use crate::verify::trust::{ArchiveApproval, ArchiveRule, Builder, Credential, Policy};

pub(super) fn describe(builder: &Builder) -> Vec<String> {
    let mut terms = Vec::new();
    if !builder.paths.is_empty() {
        terms.push(format!("may vouch for files at {}", list(&builder.paths)));
    }
    if !builder.packages.is_empty() {
        terms.push(format!(
            "may vouch for the wheels and npm packages {}",
            list(&builder.packages)
        ));
    }
    terms.extend(
        builder
            .is_required
            .then(|| "its provenance is required there".to_owned()),
    );
    match &builder.credential {
        Credential::Keys(keys) => terms.extend(
            keys.iter()
                .map(|key| format!("sha256:{}  {}", key.id(), key.algorithm())),
        ),
        Credential::Sigstore(identity) => {
            terms.push(format!("issuer {}", identity.issuer));
            terms.extend(
                identity
                    .repository
                    .iter()
                    .map(|address| format!("repository {address}")),
            );
            terms.push(match &identity.name {
                Some(pattern) => format!("identity {pattern}"),
                None => "any workflow, on any branch of that repository".to_owned(),
            });
            terms.push(match identity.root.is_built_in {
                true => "under the built-in root of Sigstore's public instance".to_owned(),
                false => format!("under the trusted root sha256:{}", identity.root.digest),
            });
            let warning =
                "warning: that root has no logs, so only its time stamps date a signature";
            terms.extend((!identity.root.has_logs).then(|| warning.to_owned()));
        }
    }
    terms.extend(
        builder
            .approved_by
            .iter()
            .map(|who| format!("approved by {who}")),
    );
    terms.extend(builder.reason.iter().map(|why| format!("reason: {why}")));
    let heading = [String::new(), format!("Builder   {}", builder.name)];
    heading
        .into_iter()
        .chain(terms.iter().map(|term| format!("  {term}")))
        .collect()
}

pub(super) fn archive(rule: &ArchiveRule, policy: &Policy) -> String {
    let approval = match rule.approval {
        ArchiveApproval::Hash(sha256) => format!("sha256:{sha256}"),
        ArchiveApproval::Builder(builder) => format!("built by {}", policy.builders[builder].name),
        ArchiveApproval::Publisher(publisher) => format!(
            "in a list that {} signed",
            policy.publishers[publisher].name
        ),
    };
    let name = rule.name.iter().map(|pattern| format!(" as {pattern}"));
    let reason = rule.reason.iter().map(|why| format!(": {why}"));
    format!(
        "Archive   {}, {approval}{}",
        rule.under,
        String::from_iter(name.chain(reason))
    )
}
