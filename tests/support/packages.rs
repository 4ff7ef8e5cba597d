//! Wheels and npm packages, with their locks, as their installers leave them.

use std::io::{Cursor, Write};
use std::path::Path;

use base64::Engine;
use serde_json::{Value, json};
use sha2::Digest;

use super::{compress, sha256, write};

#[derive(Clone)]
pub(crate) struct Wheel {
    name: &'static str,
    version: &'static str,
    members: Vec<(String, String)>,
}

impl Wheel {
    /// With the module `NAME/__init__.py`.
    pub(crate) fn new(name: &'static str, version: &'static str) -> Self {
        let members = Vec::new();
        Self {
            name,
            version,
            members,
        }
        .file(
            &format!("{name}/__init__.py"),
            &format!("# {name} {version}"),
        )
        .metadata("METADATA", &format!("Name: {name}\nVersion: {version}\n"))
        .metadata("WHEEL", "Tag: py3-none-any\n")
        .metadata("RECORD", "")
    }

    pub(crate) fn file(mut self, name: &str, content: &str) -> Self {
        self.members.push((name.to_owned(), content.to_owned()));
        self
    }

    pub(crate) fn metadata(self, name: &str, content: &str) -> Self {
        let name = format!("{}/{name}", self.dist_info());
        self.file(&name, content)
    }

    pub(crate) fn dist_info(&self) -> String {
        format!("{}-{}.dist-info", self.name, self.version)
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}-{}-py3-none-any.whl", self.name, self.version)
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in &self.members {
            zip.start_file(name, zip::write::SimpleFileOptions::default())
                .unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    /// Its line in a requirements file.
    pub(crate) fn requirement(&self) -> String {
        format!(
            "{}=={} --hash=sha256:{}\n",
            self.name,
            self.version,
            sha256(self.bytes())
        )
    }

    /// `also` are further rows for `RECORD`, such as scripts.
    pub(crate) fn install(&self, library: &Path, also: &[&str]) {
        let members = self
            .members
            .iter()
            .filter(|(name, _)| !name.contains(".data/"));
        members
            .clone()
            .for_each(|(name, content)| write(library.join(name), content));
        let names = members
            .map(|(name, _)| name.as_str())
            .chain(also.iter().copied());
        let record: String = names.map(|name| format!("{name},,\n")).collect();
        write(library.join(self.dist_info()).join("RECORD"), record);
    }
}

#[derive(Clone)]
pub(crate) struct Tarball {
    manifest: Value,
    members: Vec<(String, String)>,
}

impl Tarball {
    /// With the module `index.js`.
    pub(crate) fn new(name: &str, version: &str) -> Self {
        let manifest = json!({"name": name, "version": version});
        Self {
            manifest,
            members: Vec::new(),
        }
        .file("index.js", &format!("// {name} {version}"))
    }

    pub(crate) fn file(mut self, name: &str, content: &str) -> Self {
        self.members.push((name.to_owned(), content.to_owned()));
        self
    }

    pub(crate) fn field(mut self, name: &str, value: Value) -> Self {
        self.manifest[name] = value;
        self
    }

    fn all_members(&self) -> Vec<(String, String)> {
        let manifest = ("package.json".to_owned(), self.manifest.to_string());
        [&self.members[..], &[manifest]].concat()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (name, content) in self.all_members() {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, format!("package/{name}"), content.as_bytes())
                .unwrap();
        }
        compress(".gz", &tar.into_inner().unwrap())
    }

    pub(crate) fn integrity(&self) -> String {
        let hash = sha2::Sha512::digest(self.bytes());
        format!(
            "sha512-{}",
            base64::engine::general_purpose::STANDARD.encode(hash)
        )
    }

    /// Its entry in a `package-lock.json`.
    pub(crate) fn entry(&self) -> Value {
        let Value::Object(manifest) = &self.manifest else {
            unreachable!()
        };
        json!({"name": manifest["name"], "version": manifest["version"], "integrity": self.integrity()})
    }

    pub(crate) fn install(&self, folder: &Path) {
        for (name, content) in self.all_members() {
            write(folder.join(name), content);
        }
    }
}
