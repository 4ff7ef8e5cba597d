//! Container images, built member by member, and written in each form that `--image` reads.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::{Run, World, compress, sha256, write};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";

/// A tar stream without its end. Names are written as they are given, however hostile.
#[derive(Clone, Default)]
pub(crate) struct Layer(pub(crate) Vec<u8>);

impl Layer {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of_folder(folder: &Path) -> Self {
        let entries = walkdir::WalkDir::new(folder).min_depth(1);
        let entries = entries.sort_by_file_name().into_iter().map(Result::unwrap);
        entries.fold(Self::new(), |layer, entry| {
            let name = entry.path().strip_prefix(folder).unwrap().to_str().unwrap();
            let mode = entry
                .path()
                .symlink_metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o7777;
            if entry.path_is_symlink() {
                layer.symlink(name, entry.path().read_link().unwrap().to_str().unwrap())
            } else if entry.file_type().is_dir() {
                layer.member(EntryType::Directory, name, mode, b"")
            } else {
                layer.member(
                    EntryType::Regular,
                    name,
                    mode,
                    fs::read(entry.path()).unwrap(),
                )
            }
        })
    }

    /// A header alone, whatever size it declares.
    pub(crate) fn header(
        mut self,
        kind: EntryType,
        name: &str,
        mode: u32,
        size: u64,
        link: &str,
    ) -> Self {
        for (key, value) in [("path", name), ("linkpath", link)] {
            if value.len() > 100 {
                self = self.pax(&[(key, value)]);
            }
        }
        let mut header = Header::new_ustar();
        let fields = header.as_old_mut();
        for (field, value) in [(&mut fields.name, name), (&mut fields.linkname, link)] {
            let length = value.len().min(100);
            field[..length].copy_from_slice(&value.as_bytes()[..length]);
        }
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_mtime(1_700_000_000);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self
    }

    pub(crate) fn member(
        self,
        kind: EntryType,
        name: &str,
        mode: u32,
        content: impl AsRef<[u8]>,
    ) -> Self {
        let content = content.as_ref();
        let mut layer = self.header(kind, name, mode, content.len() as u64, "");
        layer.0.extend(content);
        layer.0.resize(layer.0.len().next_multiple_of(512), 0);
        layer
    }

    /// Records for the next member.
    pub(crate) fn pax(self, records: &[(&str, &str)]) -> Self {
        let record = |(key, value): &(&str, &str)| {
            let rest = format!(" {key}={value}\n");
            let length =
                (rest.len()..).find(|length| length.to_string().len() + rest.len() == *length);
            format!("{}{rest}", length.unwrap())
        };
        let text: String = records.iter().map(record).collect();
        self.member(EntryType::XHeader, "pax", 0o644, text)
    }

    pub(crate) fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.member(EntryType::Regular, name, 0o644, content)
    }

    pub(crate) fn folder(self, name: &str) -> Self {
        self.member(EntryType::Directory, name, 0o755, b"")
    }

    pub(crate) fn symlink(self, name: &str, target: &str) -> Self {
        self.header(EntryType::Symlink, name, 0o777, 0, target)
    }

    pub(crate) fn hard_link(self, name: &str, target: &str) -> Self {
        self.header(EntryType::Link, name, 0o644, 0, target)
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        [&self.0[..], &[0; 1024]].concat()
    }
}

#[derive(Clone)]
pub(crate) struct Image {
    pub(crate) layers: Vec<Layer>,
    pub(crate) architecture: &'static str,
    /// The suffix that names the layers' compression.
    pub(crate) compression: &'static str,
}

impl Image {
    pub(crate) fn of(layers: impl IntoIterator<Item = Layer>) -> Self {
        Self {
            layers: layers.into_iter().collect(),
            architecture: "amd64",
            compression: ".gz",
        }
    }

    pub(crate) fn config(&self) -> Value {
        let diff_id = |layer: &Layer| format!("sha256:{}", sha256(layer.bytes()));
        json!({
            "os": "linux",
            "architecture": self.architecture,
            "rootfs": { "type": "layers", "diff_ids": Vec::from_iter(self.layers.iter().map(diff_id)) },
        })
    }

    pub(crate) fn stored_layer(&self, position: usize) -> Vec<u8> {
        compress(self.compression, &self.layers[position].bytes())
    }

    /// The archive that `docker save` wrote before version 25. A layer that comes twice is a link.
    pub(crate) fn saved(images: &[(&str, &Self)]) -> Layer {
        let (mut archive, mut list, mut seen) = (Layer::new(), Vec::new(), Vec::new());
        for (tag, image) in images {
            let mut layers = Vec::new();
            for bytes in image.layers.iter().map(Layer::bytes) {
                let name = format!("{}/layer.tar", seen.len());
                archive = match seen.iter().position(|earlier| *earlier == bytes) {
                    Some(earlier) => archive.symlink(&name, &format!("../{earlier}/layer.tar")),
                    None => archive.file(&name, &bytes),
                };
                seen.push(bytes);
                layers.push(name);
            }
            let config = image.config().to_string();
            let name = format!("{}.json", sha256(&config));
            archive = archive.file(&name, config);
            list.push(json!({ "Config": name, "RepoTags": [tag], "Layers": layers }));
        }
        archive.file("manifest.json", json!(list).to_string())
    }
}

/// An OCI layout in a folder. Each method that adds something gives its descriptor.
pub(crate) struct Layout(pub(crate) PathBuf);

impl Layout {
    pub(crate) fn path_of(&self, descriptor: &Value) -> PathBuf {
        let digest = descriptor["digest"].as_str().unwrap();
        self.0.join("blobs").join(digest.replace(':', "/"))
    }

    pub(crate) fn blob(&self, media_type: &str, bytes: impl AsRef<[u8]>) -> Value {
        let digest = format!("sha256:{}", sha256(&bytes));
        let descriptor =
            json!({ "mediaType": media_type, "digest": digest, "size": bytes.as_ref().len() });
        write(self.path_of(&descriptor), bytes);
        descriptor
    }

    pub(crate) fn config(&self, config: &Value) -> Value {
        self.blob(
            "application/vnd.oci.image.config.v1+json",
            config.to_string(),
        )
    }

    /// Adds all that an image's manifest names, and gives that manifest.
    pub(crate) fn parts(&self, image: &Image) -> Value {
        let media_type = match image.compression {
            ".gz" => "application/vnd.oci.image.layer.v1.tar+gzip",
            ".zst" => "application/vnd.oci.image.layer.v1.tar+zstd",
            _ => "application/vnd.oci.image.layer.v1.tar",
        };
        let layer = |position| self.blob(media_type, image.stored_layer(position));
        json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.config(&image.config()),
            "layers": Vec::from_iter((0..image.layers.len()).map(layer)),
        })
    }

    pub(crate) fn manifest(&self, manifest: &Value) -> Value {
        self.blob(MANIFEST_TYPE, manifest.to_string())
    }

    pub(crate) fn image(&self, image: &Image) -> Value {
        let mut descriptor = self.manifest(&self.parts(image));
        descriptor["platform"] = json!({ "os": "linux", "architecture": image.architecture });
        descriptor
    }

    pub(crate) fn index(&self, manifests: &[Value]) -> Value {
        let index = json!({ "schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": manifests });
        self.blob(INDEX_TYPE, index.to_string())
    }

    /// Writes `index.json`.
    pub(crate) fn tag(&self, tagged: &[(&str, &Value)]) {
        let with_name = |(tag, descriptor): &(&str, &Value)| {
            let mut descriptor = (*descriptor).clone();
            descriptor["annotations"] = json!({ "org.opencontainers.image.ref.name": tag });
            descriptor
        };
        let manifests = Vec::from_iter(tagged.iter().map(with_name));
        let index = json!({ "schemaVersion": 2, "manifests": manifests });
        write(self.0.join("index.json"), index.to_string());
        write(
            self.0.join("oci-layout"),
            r#"{"imageLayoutVersion":"1.0.0"}"#,
        );
    }
}

impl World {
    /// The root as the lowest layer, and these above it.
    pub(crate) fn image(&self, above: impl IntoIterator<Item = Layer>) -> Image {
        Image::of(
            [Layer::of_folder(&self.path("root"))]
                .into_iter()
                .chain(above),
        )
    }

    /// The layout in the folder `layout`.
    pub(crate) fn layout(&self) -> Layout {
        Layout(self.path("layout"))
    }

    /// Makes this the one image of the layout, with the tag `v1`, and gives its descriptor.
    pub(crate) fn lay_out(&self, image: &Image) -> Value {
        let descriptor = self.layout().image(image);
        self.layout().tag(&[("v1", &descriptor)]);
        descriptor
    }

    /// `image` may go on with further arguments.
    pub(crate) fn check_image(&self, image: &str) -> Run {
        self.run(&format!(
            "check --from repo --offline --policy policy.toml --format json --image {image}"
        ))
    }

    pub(crate) fn observed(&self, subject: &str) -> Value {
        self.run(&format!("observe -o seen.json --force {subject}"))
            .exits(0);
        serde_json::from_slice(&fs::read(self.path("seen.json")).unwrap()).unwrap()
    }

    /// The files and entries of a subject, without what only an image has.
    pub(crate) fn observed_entries(&self, subject: &str) -> Vec<Value> {
        let observation = self.observed(subject);
        let lists = ["files", "entries"].map(|list| observation[list].as_array().cloned());
        let mut all: Vec<Value> = lists.into_iter().flatten().flatten().collect();
        for entry in &mut all {
            entry.as_object_mut().unwrap().remove("layer");
        }
        all
    }
}
