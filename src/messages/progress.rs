//! How long work reports on itself, without knowing about terminals.

/// Receives progress and notices from any thread.
pub(crate) trait Progress: Sync {
    /// Starts a stage of `steps` steps; 0 when their number is unknown.
    fn stage(&self, name: &str, steps: usize);

    fn step(&self);

    /// Something that the user should know and that stops nothing.
    fn notice(&self, message: &str);
}
