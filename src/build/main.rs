//! Builds each Lua script in `src/` into the one text that Redis needs, since Redis has no `require`.
//!
//! A Lua file is named by its folder and its stem, as in `limits/slots`. Beyond plain Lua it may use:
//!
//! | | |
//! |---|---|
//! | `require 'limits/slots'` | The table that the file returns. It runs once in a call, when it is first required. |
//! | `KEY.LEASES` | That constant of a `keys.rs` |
//! | `registered 'effects'` | The files that any folder's `hooks.txt` lists under that hook |
//! | `local args = arguments [[ ... ]]` | Makes the file a script. `signature.rs` has the grammar. |
//!
//! A line of a `hooks.txt` is a hook, a kind and a file. The script gets the files by kind or, for the kind `*`, as a
//! list. Where it asks for them, it says what each must define. Such a file runs only in a call that uses it.

mod link;
mod signature;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Cargo watches a folder with all that is in it, so a new file counts too.
    println!("cargo::rerun-if-changed=src");
    let mut files = BTreeMap::new();
    read_folder(Path::new("src"), &mut files)?;
    match link::Sources::new(&files).and_then(|sources| Ok((sources.link_all()?, sources.keys))) {
        Err(fault) => println!("cargo::error={fault}"),
        Ok((scripts, keys)) => {
            fs::write(PathBuf::from(env::var("OUT_DIR")?).join("scripts.rs"), rust_code(&scripts, &keys)?)?;
        }
    }
    Ok(())
}

fn read_folder(folder: &Path, files: &mut BTreeMap<String, String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.to_string_lossy().into_owned();
        if path.is_dir() {
            read_folder(&path, files)?;
        } else if [".lua", "/keys.rs", link::HOOKS].iter().any(|ending| name.ends_with(ending)) {
            files.insert(name, fs::read_to_string(&path)?);
        }
    }
    Ok(())
}

/// The body of `core::store::scripts`.
fn rust_code(scripts: &[link::Linked], keys: &BTreeMap<&str, link::Key>) -> Result<String, std::fmt::Error> {
    let (mut code, mut all) = (String::new(), String::new());
    for of_folder in scripts.chunk_by(|first, second| first.folder == second.folder) {
        let folder = &of_folder[0].folder;
        writeln!(code, "pub mod {folder} {{ use super::super::script::*;")?;
        for link::Linked { stem, text, starts, signature, fixed_keys, .. } in of_folder {
            let (constant, fields) = (stem.to_uppercase(), signature::rust_code(&signature.fields));
            writeln!(
                code,
                "pub static {constant}: Script = Script {{ name: \"{folder}/{stem}\", text: {text:?}, starts: &{starts:?}, \
                 fields: {fields}, fixed_keys: &{fixed_keys:?}, loadable: std::sync::OnceLock::new() }};"
            )?;
            write!(all, "&{folder}::{constant}, ")?;
        }
        code += "}\n";
    }
    let keys: Vec<_> = keys.iter().map(|(name, key)| (name, &key.text)).collect();
    writeln!(code, "pub static ALL: &[&super::Script] = &[{all}];\npub static KEYS: &[(&str, &str)] = &{keys:?};")?;
    Ok(code)
}
