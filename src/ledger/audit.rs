//! What checking a whole ledger showed, and the report on it.

use super::Checkpoint;
use crate::encoding::digest::Digest;
use crate::messages::text::counted;

/// A report shows this many faults. More would only hide the first.
pub(super) const MOST_FAULTS_SHOWN: usize = 20;

#[derive(Default)]
pub(crate) struct Audit {
    pub(super) records: u64,
    pub(super) attachments: usize,
    /// The digest of the last line.
    pub(super) head: Option<Digest>,
    /// One sentence for each fault, which names the record. A torn line is not among them.
    pub(super) faults: Vec<String>,
    /// The number of the last line, if it is torn.
    pub(super) torn_line: Option<usize>,
    /// How many torn lines earlier appends have set aside.
    pub(super) torn_earlier: usize,
    /// The leaves of the Merkle tree, if they were asked for.
    pub(super) leaves: Vec<Digest>,
    /// The checkpoint that the ledger was checked against.
    pub(super) checkpoint: Option<Checkpoint>,
}

impl Audit {
    pub(crate) fn is_intact(&self) -> bool {
        self.faults.is_empty() && self.torn_line.is_none()
    }

    pub(super) fn torn_line_fault(&self) -> Option<String> {
        self.torn_line.map(|number| {
            format!("Line {number} is torn: an append did not finish, or the file was cut there.")
        })
    }

    /// The report for people.
    pub(crate) fn lines(&self) -> Vec<String> {
        if self.is_intact() {
            self.pass_lines()
        } else {
            self.fail_lines()
        }
    }

    fn fail_lines(&self) -> Vec<String> {
        let torn = self.torn_line_fault();
        let faults: Vec<&String> = self.faults.iter().chain(&torn).collect();
        let (count, records) = (
            counted(faults.len(), "fault"),
            counted(self.records, "record"),
        );
        let mut lines = vec![format!("FAIL  {count} in {records}")];
        lines.extend(
            faults
                .iter()
                .take(MOST_FAULTS_SHOWN)
                .map(|fault| format!("  - {fault}")),
        );
        let next_step = if self.faults.is_empty() {
            "The records before it are intact, and the next append sets the torn line aside. A \
             checkpoint would show whether that line was once whole."
        } else {
            "Keep the ledger as it is for whoever investigates, and compare it with a copy."
        };
        lines.push(next_step.to_owned());
        lines
    }

    fn pass_lines(&self) -> Vec<String> {
        let records = counted(self.records, "record");
        let attachments = counted(self.attachments, "attachment");
        let mut lines = vec![format!("PASS  {records} and {attachments} are intact")];
        if let Some(head) = self.head {
            lines.push(format!("The last line is sha256:{head}."));
        }
        if self.torn_earlier > 0 {
            let torn = counted(self.torn_earlier, "torn line");
            lines.push(format!(
                "Earlier appends set {torn} aside, in the ledger's folder."
            ));
        }
        lines.push(self.what_stays_open());
        lines
    }

    fn what_stays_open(&self) -> String {
        let Some(checkpoint) = &self.checkpoint else {
            return "A chain alone cannot show that its tail was cut or that all of it was \
                    rewritten; --checkpoint can."
                .to_owned();
        };
        let later_records = match self.records.saturating_sub(checkpoint.size) {
            0 => "Records appended since".to_owned(),
            later => format!("The {} after it", counted(later, "record")),
        };
        format!(
            "It extends the checkpoint of {}, which covers {}. {later_records} could have been cut \
             or rewritten unnoticed.",
            checkpoint.made_at.strftime("%Y-%m-%d %H:%M:%S UTC"),
            counted(checkpoint.size, "record")
        )
    }
}
