//! A package file: its signatures, its control stream, and the data that this has the hash of.

use std::io::{self, BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha1::{Digest as _, Sha1};

use super::streams::Stream;
use crate::encoding::compression::Compression;
use crate::encoding::digest::Digest;
use crate::resources::limits;
use crate::verify::bundle::Location;
use crate::verify::layout;
use crate::verify::observation::PackageId;
use crate::verify::proof::reading::IsCancelled;
use crate::verify::proof::{
    ArchiveFormat, Checksums, Contents, Fault, Readable, Reader, Role, Wanted, read_tar,
};
use crate::verify::trust::{Assessment, Packets, Topic, Trust};

/// An index and the database give such a package the architecture of its repository.
pub(crate) const ANY_ARCHITECTURE: &str = "noarch";

pub(crate) const CONTROL_FILE: &[u8] = b".PKGINFO";

const DATA: ArchiveFormat = ArchiveFormat {
    name: super::FAMILY,
    unpack,
};

/// All that stands before the data. Nobody has vouched for it yet.
pub(crate) struct Head {
    pub(crate) signatures: Packets,
    /// Of the signature stream. It is 0 if there is none.
    pub(crate) signatures_length: usize,
    /// Compressed, as it is signed.
    pub(crate) control: Vec<u8>,
    pub(crate) identity: PackageId,
    data_sha256: Digest,
}

/// The data stream of a package file.
struct Data<'a> {
    file: &'a dyn Readable,
    offset: u64,
}

impl Head {
    pub(crate) fn read(file: impl Read) -> Result<Self, Fault> {
        let mut file = BufReader::new(file);
        let (mut control, mut signatures, mut signatures_length) =
            (Stream::read(&mut file)?, Packets::default(), 0);
        if control.holds_signatures() {
            signatures_length = control.compressed.len();
            signatures = control.signatures()?;
            control = Stream::read(&mut file)?;
        }
        let info = control
            .members
            .iter()
            .find(|(name, _)| name == CONTROL_FILE);
        let info = info
            .map(|(_, bytes)| String::from_utf8_lossy(bytes))
            .unwrap_or_default();
        let field = |key: &str| {
            let value = info
                .lines()
                .rev()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix(" = "));
            let value = value
                .map(str::trim)
                .filter(|value| limits::NAME.check(value.len()).is_ok());
            value.ok_or_else(|| Fault::unusable(format!("its .PKGINFO has no {key}")))
        };
        Ok(Self {
            identity: PackageId {
                name: field("pkgname")?.to_owned(),
                version: field("pkgver")?.to_owned(),
                architecture: field("arch").unwrap_or(ANY_ARCHITECTURE).to_owned(),
            },
            data_sha256: field("datahash")?
                .parse()
                .map_err(|_| Fault::unusable("its datahash is no SHA-256"))?,
            control: control.compressed,
            signatures,
            signatures_length,
        })
    }

    /// How an index and the database name this build.
    pub(crate) fn checksum(&self) -> String {
        format!("Q1{}", BASE64_STANDARD.encode(Sha1::digest(&self.control)))
    }

    pub(crate) fn is_of(&self, package: &PackageId) -> bool {
        self.identity.is_same_version(package)
            && [&package.architecture, ANY_ARCHITECTURE]
                .contains(&self.identity.architecture.as_str())
    }

    pub(crate) fn assess(&self, trust: &Trust<'_>) -> Assessment {
        trust.assess(
            &self.control,
            &self.signatures,
            &super::claims(Topic::Build),
        )
    }

    /// The members of the package file, which has `size` bytes. Nothing comes out unless its data has
    /// the hash that the control stream gives.
    pub(crate) fn contents(
        &self,
        file: &dyn Readable,
        size: u64,
        package: &PackageId,
        reader: &dyn Reader,
    ) -> Result<Contents, Fault> {
        let data = self.data(file);
        let signed = Checksums::exactly(self.data_sha256, size.saturating_sub(data.offset));
        let table = reader
            .archive(&data, &signed, &DATA, &Wanted::Everything)?
            .contents;
        Ok(Contents::new(
            package.clone(),
            Some(self.checksum()),
            table.members().to_vec(),
            table.extent,
        ))
    }

    /// Holds the data against its hash, and unpacks nothing.
    pub(crate) fn check_data(&self, file: &dyn Readable) -> Result<(), Fault> {
        match Digest::of_reader(self.data(file).open()?)? {
            (found, _) if found == self.data_sha256 => Ok(()),
            (found, _) => Err(Fault::Contradicts(format!(
                "the SHA-256 should be {}, and is {found}",
                self.data_sha256
            ))),
        }
    }

    fn data<'a>(&self, file: &'a dyn Readable) -> Data<'a> {
        Data {
            file,
            offset: (self.signatures_length + self.control.len()) as u64,
        }
    }
}

impl Readable for Data<'_> {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        let mut file = self.file.open()?;
        io::copy(&mut (&mut file).take(self.offset), &mut io::sink())?;
        Ok(file)
    }

    fn location(&self) -> Option<&Location> {
        None
    }
}

/// The data does not say whose it is, so the table has no identity yet.
fn unpack(data: &mut dyn Read, _: &Wanted, _: IsCancelled<'_>) -> Result<Contents, Fault> {
    let tar = Compression::Gzip.decoder(data)?;
    let (mut members, extent) = read_tar(tar, |_| false, |_, bytes| Digest::of_reader(bytes))?;
    // apk installs nothing whose name begins with a dot, such as the `.dummy` of an empty package.
    members.retain(|member| !member.name.starts_with(b"."));
    for member in &mut members {
        // apk protects all of /etc from upgrades.
        if layout::is_in_configuration_folder(&member.path) {
            member.role = Role::Configuration;
        }
    }
    let nameless = PackageId {
        name: String::new(),
        version: String::new(),
        architecture: String::new(),
    };
    Ok(Contents::new(nameless, None, members, extent))
}
