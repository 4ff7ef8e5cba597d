//! Another collector's list of paths and hashes, as an observation that says it was supplied.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use rayon::prelude::*;
use serde_json::Value;

use super::Request;
use super::folder::Folder;
use super::source::Found;

use crate::chain::deb::stanza::lines;
use crate::chain::deb::{self, Contents, Form, layout, package};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::observation::{Claim, File, Observation, Package, Root, RootKind, SubjectKind, SubjectPath};
use crate::{json, limits, text};

/// One entry: where it stands, and its fields by their lower-case names.
type Row = (String, BTreeMap<String, Vec<u8>>);

/// Whether the bytes mean to be an observation, sound or not.
pub(crate) fn is_observation(bytes: &[u8]) -> bool {
    let has = |field: &str| memchr::memmem::find(bytes, format!("\"{field}\"").as_bytes()).is_some();
    text::without_bom(bytes).trim_ascii_start().starts_with(b"{")
        && has("format_version")
        && (has("collector") || !has("path"))
}

/// Reads `sha256sum` output, CSV or JSON.
pub(crate) fn read_list(bytes: &[u8]) -> Result<Observation> {
    // Paths need not be UTF-8, so text that does not decode is taken as it is.
    let decoded = text::decode(bytes).map(String::into_bytes);
    let bytes = decoded.as_deref().unwrap_or(text::without_bom(bytes));
    let rows = if matches!(bytes.trim_ascii_start().first(), Some(b'[' | b'{')) {
        json_rows(bytes)?
    } else {
        checksum_rows(bytes).or_else(|error| csv_rows(bytes).unwrap_or(Err(error)))?
    };
    limits::FILES.check(rows.len())?;
    if rows.is_empty() {
        return Err(mistake("it lists no file"));
    }
    let mut observation = Observation::empty(SubjectKind::Supplied, Timestamp::now());
    observation.roots.push(Root {
        kind: RootKind::Unknown,
        path: SubjectPath(b"/".to_vec()),
        family: Some(deb::FAMILY.to_owned()),
        ..Root::default()
    });
    for (place, fields) in rows {
        add(&mut observation, &fields).map_err(|error| error.about(place))?;
    }
    Ok(observation)
}

fn mistake(cause: impl Into<String>) -> Error {
    Error::new(
        cause,
        "Give an observation, the output of sha256sum, or CSV or JSON with the fields path and sha256.",
    )
}

fn add(observation: &mut Observation, fields: &BTreeMap<String, Vec<u8>>) -> Result<()> {
    let word = |name: &str| {
        fields.get(name).map(|value| text::lossless(value.trim_ascii())).filter(|value| !value.is_empty())
    };
    let path = fields.get("path").filter(|path| !path.is_empty()).ok_or_else(|| mistake("it has no path"))?;
    let path = [b"/", &layout::relative(path)[..]].concat();
    if path.split(|byte| *byte == b'/').any(|part| part == b"..") {
        return Err(Error::new(
            format!("the path {} has a .. in it", SubjectPath(path)),
            "List each file by its real path, as realpath gives it.",
        ));
    }
    let sha256: Digest = word("sha256").ok_or_else(|| mistake("it has no sha256"))?.parse()?;
    let size = word("size")
        .map(|size| {
            size.parse().map_err(|_| mistake(format!("the size \"{size}\" is not a number of bytes")))
        })
        .transpose()?;
    let mut file = File {
        id: observation.files.len(),
        path: SubjectPath(path),
        sha256: Some(sha256),
        size,
        ..File::default()
    };
    let named = (word("package"), word("version"), word("architecture"));
    if let (Some(_), Some(_), None) = named {
        return Err(Error::new(
            "it names a package and a version, and no architecture",
            "Add the field architecture.",
        ));
    }
    if let (Some(name), Some(version), Some(architecture)) = named {
        let (identity, packages) =
            (package::normalised(&name, &version, &architecture), &mut observation.packages);
        let id = packages.iter().rposition(|package| package.identity == identity).unwrap_or(packages.len());
        packages.extend((id == packages.len()).then_some(Package::new(id, 0, identity)));
        file.claims.push(Claim { package: id, ..Claim::default() });
    }
    observation.files.push(file);
    Ok(())
}

/// "SHA-256" and " Path " name the same fields as "sha256" and "path".
fn field_name(name: &[u8]) -> String {
    name.iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect()
}

/// A list of objects, an object with such a list under `files`, or one object on each line.
fn json_rows(bytes: &[u8]) -> Result<Vec<Row>> {
    json::check_shape(bytes)?;
    let mut entries = Vec::new();
    for value in serde_json::Deserializer::from_slice(bytes).into_iter::<Value>() {
        let mut value = value.map_err(|error| mistake(format!("it is not valid JSON: {error}")))?;
        match value.get_mut("files").map(Value::take).unwrap_or(value) {
            Value::Array(list) => entries.extend(list),
            one => entries.push(one),
        }
    }
    let row = |(index, entry): (usize, &Value)| {
        let fields = entry.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let fields = fields.map(|(name, value)| {
            (
                field_name(name.as_bytes()),
                value.as_str().map_or_else(|| value.to_string(), str::to_owned).into_bytes(),
            )
        });
        (format!("entry {}", index + 1), fields.collect())
    };
    Ok(entries.iter().enumerate().map(row).collect())
}

/// `None` unless one of the first rows names the columns `path` and `sha256`.
fn csv_rows(bytes: &[u8]) -> Option<Result<Vec<Row>>> {
    b",;\t|".iter().find_map(|delimiter| {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(*delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = builder.from_reader(bytes).into_byte_records().flatten();
        let is_header = |names: &Vec<String>| {
            ["path", "sha256"].iter().all(|wanted| names.iter().any(|name| name == wanted))
        };
        let names = records
            .by_ref()
            .take(20)
            .map(|record| record.iter().map(field_name).collect())
            .find(is_header)?;
        let row = |record: csv::ByteRecord| {
            let place = format!("line {}", record.position().map_or(0, csv::Position::line));
            // A stray quotation mark would swallow the rows after it, and with them their files.
            if record.iter().any(|value| value.contains(&b'\n')) {
                let next_step =
                    "Close the quotation mark on that line; list a path that holds a line break in JSON.";
                return Err(Error::new(format!("{place}: a field runs on into the next line"), next_step));
            }
            Ok((place, names.iter().cloned().zip(record.iter().map(<[u8]>::to_vec)).collect()))
        };
        Some(records.filter(|record| record.iter().any(|value| !value.is_empty())).map(row).collect())
    })
}

/// `HEX  PATH`, `HEX *PATH` or `SHA256 (PATH) = HEX`. A leading backslash marks a path with escapes.
fn checksum_rows(bytes: &[u8]) -> Result<Vec<Row>> {
    let row = |(index, line): (usize, &[u8])| {
        let place = format!("line {}", index + 1);
        let line = line.strip_suffix(b"\n").unwrap_or(line).trim_ascii_start();
        let (escaped, line) = line.strip_prefix(b"\\").map_or((false, line), |rest| (true, rest));
        let tagged = line.trim_ascii_end().strip_prefix(b"SHA256 (").and_then(|rest| {
            let (path, digest) = rest.split_at_checked(rest.len().checked_sub(64)?)?;
            Some((digest, path.strip_suffix(b") = ")?))
        });
        let plain = || {
            line.split_at_checked(64).filter(|(digest, rest)| {
                digest.iter().all(u8::is_ascii_hexdigit) && rest.first().is_some_and(u8::is_ascii_whitespace)
            })
        };
        let plain = || {
            plain().map(|(digest, rest)| {
                (digest, rest.trim_ascii_start().strip_prefix(b"*").unwrap_or(rest.trim_ascii_start()))
            })
        };
        let (digest, path) = tagged
            .or_else(plain)
            .ok_or_else(|| mistake("it is not a SHA-256 digest and a path").about(&place))?;
        let path = if escaped { unescaped(path) } else { path.trim_ascii_end().to_vec() };
        Ok((place, BTreeMap::from([("sha256".to_owned(), digest.to_vec()), ("path".to_owned(), path)])))
    };
    lines(bytes)
        .enumerate()
        .filter(|(_, line)| !matches!(line.trim_ascii().first(), None | Some(b'#')))
        .map(row)
        .collect()
}

fn unescaped(path: &[u8]) -> Vec<u8> {
    let mut bytes = path.iter().copied();
    let next = || match bytes.next()? {
        b'\\' => bytes.next().map(|escape| {
            [(b'n', b'\n'), (b'r', b'\r')].iter().find(|pair| pair.0 == escape).map_or(escape, |pair| pair.1)
        }),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

/// Adds to a supplied list, as uncertain claims, the packages in `--from` that ship its unclaimed paths.
pub(crate) fn guess_packages(list: &mut Observation, request: &Request<'_>) -> Result<()> {
    let mut unclaimed: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    for file in list.files.iter().filter(|file| file.claims.iter().all(|claim| claim.uncertain)) {
        unclaimed.entry(layout::canonical(&file.path.0)).or_default().push(file.id);
    }
    let folder = Folder::walk(request.from)?;
    let archives: Vec<_> = folder.all(Form::Archive).filter(|_| !unclaimed.is_empty()).collect();
    request.progress.stage("Looking for the listed files", archives.len());
    let shipped = |archive: &Found| {
        request.progress.step();
        let contents =
            Contents::unpack(archive.open().ok()?, &crate::chain::deb::Wanted::Everything, &|| true).ok()?;
        let equal = contents.members().iter().flat_map(|member| {
            let files = unclaimed.get(&*member.path).into_iter().flatten().copied();
            files.filter(|file| list.files[*file].sha256 == member.bytes().map(|(sha256, _)| sha256))
        });
        Some((contents.package().clone(), equal.collect::<Vec<_>>()))
    };
    let found: BTreeMap<_, _> =
        archives.par_iter().filter_map(shipped).filter(|(_, files)| !files.is_empty()).collect();
    for (identity, files) in found {
        let id = list.packages.len();
        list.packages.push(Package::new(id, 0, identity));
        files.into_iter().for_each(|file| {
            list.files[file].claims.push(Claim { package: id, uncertain: true, ..Claim::default() })
        });
    }
    Ok(())
}
