//! The one error type that leaves the crate.

/// Why a call failed. No message contains a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting cannot be honoured.
    #[error("{0}")]
    Setting(String),
    /// Redis could not be reached, or refused a command.
    #[error("{0}")]
    Redis(String),
    /// The operating system refused something, such as a thread.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

/// A result with the crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
