//! rpm's database in each of its formats.

use std::fs;
use std::path::Path;

use super::write;

const PAGE: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(crate) enum DatabaseFormat {
    Sqlite,
    /// The rows are still in the write-ahead log.
    SqliteWithLog,
    Ndb,
    Berkeley,
    BerkeleyBigEndian,
}

/// Replaces whatever the folder holds.
pub(crate) fn write_rpm_database(folder: &Path, format: DatabaseFormat, rows: &[Vec<u8>]) {
    let _ = fs::remove_dir_all(folder);
    match format {
        DatabaseFormat::Sqlite | DatabaseFormat::SqliteWithLog => sqlite(folder, format, rows),
        DatabaseFormat::Ndb => write(folder.join("Packages.db"), ndb(rows)),
        DatabaseFormat::Berkeley => write(folder.join("Packages"), berkeley(rows, false)),
        DatabaseFormat::BerkeleyBigEndian => write(folder.join("Packages"), berkeley(rows, true)),
    }
}

fn sqlite(folder: &Path, format: DatabaseFormat, rows: &[Vec<u8>]) {
    let scratch = tempfile::tempdir().unwrap();
    let connection = rusqlite::Connection::open(scratch.path().join("rpmdb.sqlite")).unwrap();
    let schema = "PRAGMA synchronous = OFF; CREATE TABLE Packages (hnum INTEGER PRIMARY KEY, blob BLOB NOT NULL)";
    connection.execute_batch(schema).unwrap();
    if matches!(format, DatabaseFormat::SqliteWithLog) {
        connection
            .execute_batch("PRAGMA journal_mode = WAL")
            .unwrap();
    }
    for row in rows {
        connection
            .execute("INSERT INTO Packages (blob) VALUES (?)", [row])
            .unwrap();
    }
    // Closing the connection would move the log into the database.
    for entry in fs::read_dir(&scratch).unwrap().flatten() {
        write(
            folder.join(entry.file_name()),
            fs::read(entry.path()).unwrap(),
        );
    }
}

fn ndb(rows: &[Vec<u8>]) -> Vec<u8> {
    let head = |magic: &[u8], words: [usize; 3]| {
        [
            magic,
            words.map(|word| (word as u32).to_le_bytes()).as_flattened(),
        ]
        .concat()
    };
    let (mut table, mut blobs) = (head(b"RpmP", [0, 1, 1]), Vec::new());
    table.resize(32, 0);
    for (number, row) in (1..).zip(rows) {
        table.extend(head(b"Slot", [number, (4096 + blobs.len()) / 16, 0]));
        blobs.extend([&head(b"BlbS", [number, 1, row.len()])[..], row].concat());
        blobs.resize(blobs.len().next_multiple_of(16), 0);
    }
    assert!(
        table.len() <= 4096,
        "one page of slots is enough for most tests"
    );
    table.resize(4096, 0);
    [table, blobs].concat()
}

/// Each row has a hash page, and then its overflow pages.
fn berkeley(rows: &[Vec<u8>], is_big_endian: bool) -> Vec<u8> {
    let page = |kind: u8, fields: &[(usize, usize, usize)]| {
        let mut page = vec![0; PAGE];
        page[25] = kind;
        for (offset, width, value) in fields {
            let field = &mut page[*offset..][..*width];
            field.copy_from_slice(&value.to_le_bytes()[..*width]);
            if is_big_endian {
                field.reverse();
            }
        }
        page
    };
    let mut pages = vec![page(8, &[(12, 4, 0x61561), (20, 4, PAGE)])];
    for (number, row) in (1..).zip(rows) {
        let (key, value) = (PAGE - 5, PAGE - 17);
        let items = [
            (key, 1, 1),
            (key + 1, 4, number),
            (value, 1, 3),
            (value + 4, 4, pages.len() + 1),
        ];
        pages.push(page(
            13,
            &[&[(20, 2, 2), (26, 2, key), (28, 2, value)][..], &items].concat(),
        ));
        let mut parts = row.chunks(PAGE - 26).peekable();
        while let Some(part) = parts.next() {
            let next = parts.peek().map_or(0, |_| pages.len() + 1);
            let mut overflow = page(7, &[(16, 4, next), (22, 2, part.len())]);
            overflow[26..][..part.len()].copy_from_slice(part);
            pages.push(overflow);
        }
    }
    pages.concat()
}
