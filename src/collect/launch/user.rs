//! The account that `--user` names.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;

use serde::{Deserialize, Serialize};

use crate::messages::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) uid: u32,
    pub(super) gid: u32,
    pub(super) groups: Vec<u32>,
    pub(super) home: String,
}

impl User {
    /// By name or by uid.
    pub(super) fn named(given: &str) -> Result<Self> {
        if !rustix::process::geteuid().is_root() {
            return Err(Error::new(
                "--user needs root",
                "Run distproof as root, or leave --user out.",
            ));
        }
        Self::look_up(given.trim()).ok_or_else(|| {
            Error::new(
                format!("there is no user \"{given}\""),
                "Name one that `getent passwd` lists.",
            )
        })
    }

    fn look_up(given: &str) -> Option<Self> {
        let (name, mut buffer) = (CString::new(given).ok()?, vec![0; 64 << 10]);
        let (mut entry, mut found) = (MaybeUninit::<libc::passwd>::uninit(), std::ptr::null_mut());
        let mut groups = vec![0; 64 << 10];
        let mut count = libc::c_int::try_from(groups.len()).ok()?;
        // SAFETY: each buffer is passed with its own length. `entry` is read only if the call set
        // `found`, and its strings lie in `buffer`, which outlives them.
        unsafe {
            let (strings, size) = (buffer.as_mut_ptr(), buffer.len());
            match given.parse() {
                Ok(uid) => libc::getpwuid_r(uid, entry.as_mut_ptr(), strings, size, &raw mut found),
                Err(_) => libc::getpwnam_r(
                    name.as_ptr(),
                    entry.as_mut_ptr(),
                    strings,
                    size,
                    &raw mut found,
                ),
            };
            let entry = found.as_ref()?;
            libc::getgrouplist(
                entry.pw_name,
                entry.pw_gid,
                groups.as_mut_ptr(),
                &raw mut count,
            );
            groups.truncate(usize::try_from(count).ok()?);
            let [name, home] = [entry.pw_name, entry.pw_dir]
                .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            Some(Self {
                name,
                uid: entry.pw_uid,
                gid: entry.pw_gid,
                groups,
                home,
            })
        }
    }
}
