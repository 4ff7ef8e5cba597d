//! Building the observation from rows, as they are read.

use std::collections::HashMap;

use jiff::Timestamp;

use super::row::{Field, Fields, Row, is_placeholder};
use super::{distribution, mistake};
use crate::family::{self, Family};
use crate::messages::error::{Error, Result};
use crate::resources::limits;
use crate::verify::layout;
use crate::verify::observation::{
    Claim, Distribution, File, Observation, Package, PackageId, Problem, Root, RootKind,
    SubjectKind, SubjectPath,
};

pub(super) struct List {
    observation: Observation,
    package_ids: HashMap<PackageId, usize>,
    /// Keylime names a path once for any number of digests, so this can outgrow the list itself.
    path_bytes: usize,
    /// The user's word, which overrides the list's.
    given_distribution: Option<Distribution>,
    listed_distribution: Option<Distribution>,
}

impl List {
    pub(super) fn new(given_distribution: Option<&str>) -> Result<Self> {
        let given = given_distribution.map(distribution::parse).transpose();
        Ok(Self {
            observation: Observation::empty(SubjectKind::Supplied, Timestamp::now()),
            package_ids: HashMap::new(),
            path_bytes: 0,
            given_distribution: given.map_err(|error| error.about("--distribution"))?,
            listed_distribution: None,
        })
    }

    /// A row without a SHA-256 stays, as a file that nothing can verify.
    pub(super) fn add(&mut self, row: Row) -> Result<()> {
        let id = self.observation.files.len();
        limits::FILES.check(id + 1)?;
        self.path_bytes += row.path.len();
        limits::OBSERVATION.check(self.path_bytes)?;
        let mut file = File {
            id,
            path: path_from_root(&row.path)?,
            size: row.size,
            ..File::default()
        };
        match row.hash.sha256() {
            Ok(digest) => file.sha256 = Some(digest),
            Err(why) => file.problem = Some(Problem::Unreadable(why)),
        }
        if let Some(identity) = row.package {
            file.claims.push(Claim {
                package: self.package_id(identity)?,
                ..Claim::default()
            });
        }
        self.observation.files.push(file);
        Ok(())
    }

    pub(super) fn add_fields(&mut self, fields: &Fields) -> Result<()> {
        self.name_distribution(fields.get(Field::Distribution).unwrap_or_default())?;
        self.add(fields.row()?)
    }

    fn package_id(&mut self, listed: PackageId) -> Result<usize> {
        let identity = self.family().normalise(listed);
        if let Some(id) = self.package_ids.get(&identity) {
            return Ok(*id);
        }
        limits::LIST.check(self.package_ids.len() + 1)?;
        let id = self.observation.packages.len();
        self.observation.packages.push(Package {
            family: Some(self.family().name().to_owned()),
            ..Package::new(id, 0, identity.clone())
        });
        self.package_ids.insert(identity, id);
        Ok(id)
    }

    /// A list names no package family. It is that of the distribution, or else the default one.
    fn family(&self) -> &'static dyn Family {
        let system = self
            .given_distribution
            .as_ref()
            .or(self.listed_distribution.as_ref());
        let is_used =
            |family: &&&dyn Family| system.is_some_and(|system| family.is_used_by(system));
        *family::ALL.iter().find(is_used).unwrap_or(&family::ALL[0])
    }

    /// Takes note of a line that is a comment and names the distribution; any other line is passed
    /// over.
    pub(super) fn read_comment(&mut self, line: &[u8]) -> Result<()> {
        distribution::in_comment(line).map_or(Ok(()), |name| self.name_distribution(name))
    }

    pub(super) fn name_distribution(&mut self, name: &[u8]) -> Result<()> {
        if self.given_distribution.is_some() || is_placeholder(name) {
            return Ok(());
        }
        let named = distribution::parse(&crate::messages::text::lossless(name))?;
        self.listed_distribution = Some(match self.listed_distribution.take() {
            Some(earlier) => distribution::combine(earlier, named)?,
            None => named,
        });
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Observation> {
        if self.observation.files.is_empty() {
            return Err(mistake("it lists no file"));
        }
        self.observation.roots.push(Root {
            kind: RootKind::Unknown,
            path: SubjectPath(b"/".to_vec()),
            family: Some(self.family().name().to_owned()),
            distribution: self.given_distribution.or(self.listed_distribution),
            ..Root::default()
        });
        Ok(self.observation)
    }
}

fn path_from_root(listed: &[u8]) -> Result<SubjectPath> {
    if listed.is_empty() {
        return Err(mistake("it has no path"));
    }
    let path = SubjectPath([b"/", &layout::relative(listed)[..]].concat());
    limits::PATH.check(path.0.len())?;
    if path.0.split(|byte| *byte == b'/').any(|part| part == b"..") {
        return Err(Error::new(
            format!("the path {path} has a .. in it"),
            "List each file by its real path, as realpath gives it.",
        ));
    }
    Ok(path)
}
