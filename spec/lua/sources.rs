//! Checks of the text of the product's files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::scripts;

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_key_is_spelled_only_in_a_keys_file_and_lua_only_in_lua_files() {
    let mut faults = Vec::new();
    for path in ["src", "ext/sidekiq_oxide/src", "lib"].iter().flat_map(|folder| files(Path::new(folder))) {
        let Ok(text) = fs::read_to_string(&path) else { continue };
        let may_spell = path.ends_with("keys.rs") || path.ends_with("build/link.rs");
        for line in text.split("#[cfg(test)]").next().unwrap().lines().map(str::trim_start) {
            let mut used = line.split("Native::Keys::").skip(1);
            let is_unknown = |rest: &str| {
                let name = rest.split(|letter: char| !letter.is_ascii_uppercase() && letter != '_').next();
                scripts::KEYS.iter().all(|(known, _)| Some(*known) != name)
            };
            let is_fault = (!may_spell && (line.contains("oxide:v1") || line.contains("own!(")))
                || line.contains("<<~LUA")
                || used.any(is_unknown);
            if is_fault && !["//", "--", "# "].iter().any(|comment| line.starts_with(comment)) {
                faults.push(format!("{}: {line}", path.display()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

/// A file by itself may not touch `ARGV` or `KEYS`. In a whole script, the line that reads those is long, and may
/// not use all of its variables.
#[test]
fn luacheck_passes_each_file_and_each_whole_script() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scripts");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    scripts::ALL
        .iter()
        .for_each(|script| fs::write(folder.join(script.name.replace('/', "-") + ".lua"), script.text).unwrap());
    for (path, options) in [
        (Path::new("src"), &["--read-globals", "KEY", "arguments", "registered"][..]),
        (&folder, &["--no-max-line-length", "--ignore", "_.*", "--read-globals", "ARGV", "KEYS"]),
    ] {
        match Command::new("luacheck").arg(path).args(["--config", "spec/lua/luacheckrc", "-q"]).args(options).output()
        {
            Ok(output) => assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout)),
            Err(error) => assert!(std::env::var_os("CI").is_none(), "CI needs luacheck: {error}"),
        }
    }
}
