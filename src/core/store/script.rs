//! Lua scripts that run alike on every supported server, and on a full one.

use std::sync::LazyLock;

use redis::{ScriptInvocation, ToRedisArgs};

use super::keys;

/// Dragonfly fails a script that touches a key outside `KEYS`, unless this is its first line, and then it locks the
/// whole server for each call. Redis reads the line as a comment.
macro_rules! allow_undeclared_keys {
    () => {
        "--!df flags=allow-undeclared-keys\n"
    };
}
pub(crate) use allow_undeclared_keys;

/// Builds a [`Script`] from `prelude.lua` and the named files, which lie beside the caller. `declared:` is for one that
/// touches only its `KEYS`.
macro_rules! script {
    (declared: $($file:literal),+) => { $crate::core::store::script!(@first_line "", $($file),+) };
    ($($file:literal),+) => { $crate::core::store::script!(@first_line $crate::core::store::allow_undeclared_keys!(), $($file),+) };
    (@first_line $line:expr, $($file:literal),+) => {
        $crate::core::store::Script(std::sync::LazyLock::new(|| redis::Script::new(concat!(
            $line,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/core/store/prelude.lua")),
            $(include_str!($file)),+
        ))))
    };
}
pub(crate) use script;

pub(crate) struct Script(pub LazyLock<redis::Script>);

impl Script {
    /// Starts a call whose `KEYS` begin with `keys`. The prelude takes the key that goes before them.
    pub fn key(&self, keys: impl ToRedisArgs) -> ScriptInvocation<'_> {
        let mut call = self.0.key(keys::NEVER_SET);
        call.key(keys);
        call
    }
}
