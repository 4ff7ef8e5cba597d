//! Building `.deb` archives, well formed or not.

use std::io::{Read, Write};

use tar::EntryType;

#[derive(Clone)]
pub(crate) struct Deb {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) architecture: String,
    /// Kind, path without a leading slash, and content or link target.
    pub(crate) members: Vec<(EntryType, String, Vec<u8>)>,
    /// The mode of every member.
    pub(crate) mode: u32,
    /// Further lines of the control file.
    pub(crate) fields: &'static str,
    pub(crate) conffiles: Vec<String>,
    pub(crate) scripts: Vec<(String, Vec<u8>)>,
    /// The suffixes of `control.tar` and `data.tar`.
    pub(crate) compression: [&'static str; 2],
    pub(crate) prefix: &'static str,
    /// Further `ar` members, each with the position that it takes.
    pub(crate) extras: Vec<(usize, String, Vec<u8>)>,
    /// Used in place of the built archive.
    pub(crate) prebuilt: Option<Vec<u8>>,
}

pub(crate) fn compress(suffix: &str, bytes: &[u8]) -> Vec<u8> {
    let lzma = || {
        liblzma::stream::Stream::new_lzma_encoder(
            &liblzma::stream::LzmaOptions::new_preset(0).unwrap(),
        )
        .unwrap()
    };
    let mut encoder: Box<dyn Read> = match suffix {
        "" => Box::new(bytes),
        ".gz" => Box::new(flate2::read::GzEncoder::new(
            bytes,
            flate2::Compression::fast(),
        )),
        ".bz2" => Box::new(bzip2::read::BzEncoder::new(
            bytes,
            bzip2::Compression::fast(),
        )),
        ".xz" => Box::new(liblzma::read::XzEncoder::new(bytes, 0)),
        ".lzma" => Box::new(liblzma::read::XzEncoder::new_stream(bytes, lzma())),
        ".zst" => return zstd::encode_all(bytes, 1).unwrap(),
        ".lz4" => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(bytes).unwrap();
            return encoder.finish().unwrap();
        }
        other => panic!("no compression {other}"),
    };
    let mut compressed = Vec::new();
    encoder.read_to_end(&mut compressed).unwrap();
    compressed
}

impl Deb {
    pub(crate) fn new(name: &str, version: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            architecture: "amd64".into(),
            members: Vec::new(),
            mode: 0o644,
            fields: "",
            conffiles: Vec::new(),
            scripts: Vec::new(),
            compression: [".gz", ".zst"],
            prefix: "./",
            extras: Vec::new(),
            prebuilt: None,
        }
    }

    pub(crate) fn member(mut self, kind: EntryType, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.members.push((
            kind,
            path.trim_start_matches('/').into(),
            content.as_ref().to_vec(),
        ));
        self
    }

    pub(crate) fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.member(EntryType::Regular, path, content)
    }

    pub(crate) fn conffile(mut self, path: &str, content: &str) -> Self {
        self.conffiles.push(path.into());
        self.file(path, content)
    }

    pub(crate) fn control(&self) -> String {
        let Self {
            name,
            version,
            architecture,
            fields,
            ..
        } = self;
        format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {architecture}\n{fields}Maintainer: Example <archive@example.org>\nSection: misc\nPriority: optional\nDescription: for tests\n"
        )
    }

    fn tar(&self, members: &[(EntryType, String, Vec<u8>)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, path, content) in members {
            let mut header = tar::Header::new_gnu();
            let body: &[u8] = if kind.is_file() { content } else { &[] };
            header.set_entry_type(*kind);
            header.set_size(body.len() as u64);
            header.set_mode(self.mode);
            header.set_uid(0);
            header.set_gid(0);
            if !kind.is_file() {
                header.set_link_name_literal(content).unwrap();
            }
            let name = format!("{}{path}", self.prefix);
            if name.len() > 100 {
                builder.append_data(&mut header, name, body).unwrap();
            } else {
                // The crate would drop the "./".
                header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
                header.set_cksum();
                builder.append(&header, body).unwrap();
            }
        }
        builder.into_inner().unwrap()
    }

    pub(crate) fn data_tar(&self) -> Vec<u8> {
        self.tar(&self.members)
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.prebuilt
            .clone()
            .unwrap_or_else(|| self.around(compress(self.compression[1], &self.data_tar())))
    }

    /// The archive, with these bytes as its compressed data.
    pub(crate) fn around(&self, data: Vec<u8>) -> Vec<u8> {
        let mut control = vec![("control".to_owned(), self.control().into_bytes())];
        control.extend((!self.conffiles.is_empty()).then(|| {
            (
                "conffiles".to_owned(),
                (self.conffiles.join("\n") + "\n").into_bytes(),
            )
        }));
        let control: Vec<_> = control
            .into_iter()
            .chain(self.scripts.clone())
            .map(|(name, content)| (EntryType::Regular, name, content))
            .collect();
        let mut parts = vec![
            ("debian-binary".to_owned(), b"2.0\n".to_vec()),
            (
                format!("control.tar{}", self.compression[0]),
                compress(self.compression[0], &self.tar(&control)),
            ),
            (format!("data.tar{}", self.compression[1]), data),
        ];
        for (position, name, content) in self.extras.clone() {
            parts.insert(position, (name, content));
        }
        let mut builder = ar::Builder::new(Vec::new());
        for (name, content) in parts {
            builder
                .append(
                    &ar::Header::new(name.into_bytes(), content.len() as u64),
                    &content[..],
                )
                .unwrap();
        }
        builder.into_inner().unwrap()
    }
}
