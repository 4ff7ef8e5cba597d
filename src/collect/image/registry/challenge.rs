//! What a registry asks for when it answers 401 (RFC 9110, 11.6.1).

#[derive(Debug, PartialEq)]
pub(in crate::collect::image) enum Challenge {
    Basic,
    /// A token is to be had at `realm`.
    Bearer {
        realm: String,
        service: Option<String>,
    },
}

impl Challenge {
    /// Reads the values of `WWW-Authenticate`, joined by commas. A token is preferred, since
    /// anybody may get one.
    pub(in crate::collect::image) fn parse(header: &str) -> Option<Self> {
        let (mut scheme, mut offers_basic) = (String::new(), false);
        let (mut realm, mut service) = (None, None);
        for item in items(header) {
            let (before, value) = item.split_once('=').unwrap_or((&item, ""));
            let mut words: Vec<&str> = before.split_whitespace().collect();
            let key = if item.contains('=') {
                words.pop()
            } else {
                None
            };
            if let Some(word) = words.first() {
                scheme = word.to_ascii_lowercase();
                offers_basic |= scheme == "basic";
            }
            let field = match key.map(str::to_ascii_lowercase).as_deref() {
                Some("realm") if scheme == "bearer" => &mut realm,
                Some("service") if scheme == "bearer" => &mut service,
                _ => continue,
            };
            field.get_or_insert_with(|| value.trim().to_owned());
        }
        match realm {
            Some(realm) => Some(Self::Bearer { realm, service }),
            None => offers_basic.then_some(Self::Basic),
        }
    }
}

/// Cuts at each comma outside quotes, and takes the quotes away.
fn items(header: &str) -> Vec<String> {
    let (mut items, mut item) = (Vec::new(), String::new());
    let (mut letters, mut is_quoted) = (header.chars(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => item.extend(letters.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(letter),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_keeps_its_own_parameters() {
        let bearer = |realm: &str, service: Option<&str>| {
            Some(Challenge::Bearer {
                realm: realm.to_owned(),
                service: service.map(str::to_owned),
            })
        };
        for (header, expected) in [
            (
                r#"Bearer scope="a:b:pull,push",realm="r?x=1",service="s \"t\"""#,
                bearer("r?x=1", Some("s \"t\"")),
            ),
            (r#"Basic realm="no", bearer REALM = r"#, bearer("r", None)),
            (r#"Basic realm="Bearer realm=r""#, Some(Challenge::Basic)),
            ("basic", Some(Challenge::Basic)),
            ("Negotiate, Bearer", None),
            ("", None),
        ] {
            assert_eq!(Challenge::parse(header), expected, "{header}");
        }
    }
}
