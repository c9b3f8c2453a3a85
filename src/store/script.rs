//! Lua scripts that run alike on every supported server, and on a full one.

use std::sync::LazyLock;

use redis::{ScriptInvocation, ToRedisArgs};

use super::keys;

/// Builds a [`Script`] from `prelude.lua` and the named files, which lie beside the caller.
macro_rules! script {
    ($($file:literal),+) => {
        $crate::store::Script(std::sync::LazyLock::new(|| redis::Script::new(concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store/prelude.lua")),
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
