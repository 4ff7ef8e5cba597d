//! Editing a bundle as its author could.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{compress, edit, sha256, write};

pub(crate) struct BundleFolder(pub(crate) PathBuf);

impl BundleFolder {
    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.0.join(name)).unwrap()).unwrap()
    }

    pub(crate) fn edit_json(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let mut document = self.json(name);
        change(&mut document);
        write(self.0.join(name), document.to_string());
    }

    pub(crate) fn observation_digest(&self) -> String {
        sha256(fs::read(self.0.join("observation.json")).unwrap())
    }

    /// Edits the observation and makes the manifest suit it.
    pub(crate) fn edit_observation(&self, change: impl FnOnce(&mut Value)) {
        self.edit_json("observation.json", change);
        self.edit_json("manifest.json", |manifest| {
            manifest["observation_sha256"] = self.observation_digest().into()
        });
    }

    /// The digest of the first blob of a kind.
    pub(crate) fn add_files(&self, count: usize, is_code: bool, path: impl Fn(usize) -> String) {
        self.edit_observation(|observation| {
            let files = observation["files"].as_array_mut().unwrap();
            let first = files.len();
            files.extend((0..count).map(|number| {
                let (path, id) = (path(number), first + number);
                serde_json::json!({ "id": id, "root": 0, "sha256": super::sha256(&path), "path": path, "code": is_code })
            }));
        });
    }

    pub(crate) fn digest(&self, kind: &str) -> String {
        let manifest = self.json("manifest.json");
        manifest["blobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|blob| blob["kind"] == kind)
            .unwrap()["sha256"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub(crate) fn path(&self, kind: &str) -> PathBuf {
        self.0.join(format!(
            "blobs/sha256/{}{}",
            self.digest(kind),
            if kind == "index" { ".zst" } else { "" }
        ))
    }

    /// The publisher's bytes.
    pub(crate) fn read(&self, kind: &str) -> Vec<u8> {
        let stored = fs::read(self.path(kind)).unwrap();
        if kind == "index" {
            zstd::decode_all(&stored[..]).unwrap()
        } else {
            stored
        }
    }

    /// Changes a blob under its old name.
    pub(crate) fn overwrite(&self, kind: &str, bytes: &[u8]) {
        write(
            self.path(kind),
            compress(if kind == "index" { ".zst" } else { "" }, bytes),
        );
    }

    /// Changes a blob, renames it and makes the manifest suit it.
    pub(crate) fn replace(&self, kind: &str, bytes: impl AsRef<[u8]>) {
        fs::remove_file(self.path(kind)).unwrap();
        edit(self.0.join("manifest.json"), |manifest| {
            manifest.replace(&self.digest(kind), &sha256(&bytes))
        });
        self.overwrite(kind, bytes.as_ref());
    }

    /// Removes every trace of the evidence.
    pub(crate) fn strip(&self) {
        fs::remove_dir_all(self.0.join("blobs")).unwrap();
        self.edit_json("manifest.json", |manifest| {
            (manifest["blobs"], manifest["chains"]) = (Value::Array(vec![]), Value::Array(vec![]))
        });
    }
}
