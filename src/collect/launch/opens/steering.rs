//! What is changed for the job, so that it reads its code from source, and by calls that stop.

/// The command starts with each of these set to 1.
pub(in crate::collect) const VARIABLES: [&str; 3] =
    [NO_PYTHON_CACHE, NO_NODE_CACHE, "DISABLE_V8_COMPILE_CACHE"];
pub(super) const NO_PYTHON_CACHE: &str = "PYTHONDONTWRITEBYTECODE";
pub(super) const NO_NODE_CACHE: &str = "NODE_DISABLE_COMPILE_CACHE";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Steering {
    PythonBytecode,
    NodeCompileCache,
    IoUring,
}

impl Steering {
    pub(super) fn sentence(self) -> &'static str {
        match self {
            Self::PythonBytecode => {
                "Python was kept from reading and writing cached bytecode, so it compiled its \
                 modules from source."
            }
            Self::NodeCompileCache => {
                "Node's compile cache was turned off with NODE_DISABLE_COMPILE_CACHE=1."
            }
            Self::IoUring => {
                "The job was told that io_uring is missing, because files that are opened through \
                 it cannot be watched."
            }
        }
    }
}
