//! `rpmdb.sqlite`, which rpm uses from 4.16 on.

use std::fs;
use std::io;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;

use super::damaged;

/// Opening a database writes to it, and so SQLite is given a private copy. `log` is the write-ahead
/// log, which can hold packages that the database itself still lacks.
pub(super) fn rows(database: &[u8], log: Option<&[u8]>) -> io::Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("copy");
    fs::write(&copy, database)?;
    if let Some(log) = log {
        fs::write(folder.path().join("copy-wal"), log)?;
    }
    let most = database.len() + log.map_or(0, <[u8]>::len);
    let rows = Connection::open(&copy).and_then(|connection| read(&connection, most));
    rows.map_err(|error| damaged(&error.to_string()))?
        .ok_or_else(|| damaged("its rows are computed, or larger than its file"))
}

/// The subject wrote the schema, so nothing in it may run, and the rows may take `unread` bytes.
fn read(connection: &Connection, mut unread: usize) -> rusqlite::Result<Option<Vec<Vec<u8>>>> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_limit(
        Limit::SQLITE_LIMIT_LENGTH,
        i32::try_from(unread).unwrap_or(i32::MAX),
    )?;
    connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA synchronous = OFF")?;
    // A generated column is an expression, and a virtual table has hidden columns.
    const COMPUTED: &str = "SELECT 1 FROM pragma_table_xinfo('Packages') WHERE hidden";
    if connection.prepare(COMPUTED)?.exists([])? {
        return Ok(None);
    }
    let mut query = connection.prepare("SELECT blob FROM Packages")?;
    let mut rows = Vec::new();
    for row in query.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
        let row = row?;
        let Some(left) = unread.checked_sub(row.len().max(1)) else {
            return Ok(None);
        };
        unread = left;
        rows.push(row);
    }
    Ok(Some(rows))
}
