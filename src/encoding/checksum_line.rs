//! One line of `sha256sum`: `HEX  PATH`, `HEX *PATH` or `SHA256 (PATH) = HEX`. A leading backslash
//! marks a path with escapes.

/// The digest, as it is written, and the path.
pub(crate) fn split(line: &[u8]) -> (&[u8], Vec<u8>) {
    let line = line.trim_ascii_start();
    let (is_escaped, line) = line
        .strip_prefix(b"\\")
        .map_or((false, line), |rest| (true, rest));
    let (digest, path) = tagged(line.trim_ascii_end()).unwrap_or_else(|| {
        let end = line.iter().position(u8::is_ascii_whitespace);
        let (digest, path) = line.split_at(end.unwrap_or(line.len()));
        let path = path.trim_ascii_start();
        (digest, path.strip_prefix(b"*").unwrap_or(path))
    });
    let path = if is_escaped {
        unescaped(path)
    } else {
        path.trim_ascii_end().to_vec()
    };
    (digest, path)
}

/// The line with its end. A path that ends in white space is marked too, so that it is read whole.
#[cfg(feature = "cli")]
pub(crate) fn write(digest: super::digest::Digest, path: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| match byte {
        b'\n' => b"\\n".to_vec(),
        b'\r' => b"\\r".to_vec(),
        b'\\' => b"\\\\".to_vec(),
        other => vec![*other],
    };
    let escaped: Vec<u8> = path.iter().flat_map(escape).collect();
    let mark = if escaped == path.trim_ascii_end() {
        ""
    } else {
        "\\"
    };
    [format!("{mark}{digest}  ").as_bytes(), &escaped, b"\n"].concat()
}

/// The digest and the path of `SHA256 (PATH) = HEX`.
pub(crate) fn tagged(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = line.strip_prefix(b"SHA256 (")?;
    let (path, digest) = rest.split_at(memchr::memmem::rfind(rest, b") =")?);
    Some((digest.strip_prefix(b") =")?, path))
}

fn unescaped(path: &[u8]) -> Vec<u8> {
    let mut bytes = path.iter().copied();
    let next = || match bytes.next()? {
        b'\\' => bytes.next().map(|escape| match escape {
            b'n' => b'\n',
            b'r' => b'\r',
            other => other,
        }),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}
