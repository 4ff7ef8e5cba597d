//! The programs that have ended, as the observation will list them.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::image::Ending;
use crate::resources::limits;
use crate::verify::observation::Process;

#[derive(Default)]
pub(super) struct Ended {
    listed: Vec<Process>,
    /// Roughly how many JSON values `listed` makes.
    size: u64,
    /// How many had no room in the list.
    pub(super) unlisted: u64,
    /// By pid, the position of each process's last program, until its status is known.
    without_status: HashMap<u32, usize>,
}

impl Ended {
    pub(super) fn push(&mut self, process: Process, ending: Ending) {
        self.without_status.remove(&process.pid);
        self.size += 20 + 8 * process.mappings.len() as u64;
        let has_room = self.size < limits::JSON_VALUES.most / 2
            && limits::LIST.check(self.listed.len() + 1).is_ok();
        if !has_room {
            self.unlisted += 1;
            return;
        }
        if ending == Ending::Gone {
            self.without_status.insert(process.pid, self.listed.len());
        }
        self.listed.push(process);
    }

    pub(super) fn note_status(&mut self, pid: u32, wait_status: i32) {
        if let Some(position) = self.without_status.remove(&pid) {
            let (process, status) = (
                &mut self.listed[position],
                ExitStatus::from_raw(wait_status),
            );
            (process.exit_code, process.signal) = (status.code(), status.signal());
        }
    }

    /// In the order in which they began.
    pub(super) fn in_order(mut self) -> Vec<Process> {
        self.listed.sort_by_key(|process| process.identified_at[0]);
        self.listed
    }
}
