//! Reads the crate's sources, and checks its layers: the core names no feature, neither of them uses what assembles
//! them, and no modules import one another in a circle.
//!
//! A unit is one module of `core`, one feature, or one module beside those two. Within a unit, anything goes.

use std::collections::BTreeMap;
use std::path::Path;

const LAYERS: [&str; 2] = ["core", "features"];
/// No name or string in the core's code may contain these. Others, such as "batch", are ordinary words too.
const FEATURE_WORDS: [&str; 17] = [
    "batches",
    "cancellation",
    "classif",
    "cron",
    "encrypt",
    "expiry",
    "expired",
    "leader",
    "limiter",
    "reliable_push",
    "rerun",
    "supervis",
    "telemetry",
    "twin",
    "unique",
    "waiter",
    "watchdog",
];

/// The one script of a feature that the core may call. `core/fetch/wait_lists.rs` says why.
const EXCEPTION: &str = "scripts::limits::TAKE";

/// By path under `src/`.
type Sources = BTreeMap<String, String>;
/// For each unit, the units that it uses, each with a file that does so.
type Uses<'a> = BTreeMap<String, BTreeMap<String, &'a str>>;

fn faults(sources: &Sources) -> Vec<String> {
    let (mut faults, mut uses) = (Vec::new(), Uses::new());
    for (file, text) in sources {
        let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        let module = module_of(file);
        if layer(&module) == 0 {
            let words = FEATURE_WORDS.iter().filter(|word| code.to_lowercase().contains(*word));
            faults.extend(words.map(|word| format!("{file} names {word}")));
            let code = code.replace(EXCEPTION, "");
            let folders = code.split("scripts::").skip(1).filter_map(|rest| Some(rest.split_once("::")?.0));
            let features =
                folders.filter(|folder| sources.keys().any(|file| is_in(file, &format!("features/{folder}"))));
            faults.extend(features.map(|feature| format!("{file} calls a script of {feature}")));
        }
        for path in paths(&code, &module) {
            // An exported macro is named at the root, wherever it is written.
            let definition = format!("#[macro_export]\nmacro_rules! {} ", path.join("::"));
            let home = sources.iter().find(|(_, text)| path.len() == 1 && text.contains(&definition));
            let path = home.map_or(path, |(file, _)| module_of(file));
            // Through a layer's own names, such as its re-exports, a module could reach any other unseen.
            let is_layers_own = layer(&module) < 2 && !sources.keys().any(|file| is_in(file, &unit(&path)));
            if layer(&path) > layer(&module) || is_layers_own {
                faults.push(format!("{file} uses crate::{}", path.join("::")));
            } else if unit(&path) != unit(&module) {
                uses.entry(unit(&module)).or_default().entry(unit(&path)).or_insert(file);
            }
        }
    }
    faults.extend(circle(uses));
    faults
}

fn module_of(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").split('/').filter(|part| !["mod", "lib"].contains(part)).collect()
}

fn layer(path: &[&str]) -> usize {
    LAYERS.iter().position(|layer| path.first() == Some(layer)).unwrap_or(LAYERS.len())
}

fn unit(path: &[&str]) -> String {
    match path {
        [] => "lib".to_owned(),
        [first, ..] if first.starts_with(char::is_uppercase) => "lib".to_owned(),
        [first, second, ..] if LAYERS.contains(first) => format!("{first}/{second}"),
        [first, ..] => (*first).to_owned(),
    }
}

fn is_in(file: &str, unit: &str) -> bool {
    !LAYERS.contains(&unit) && file.strip_prefix(unit).is_some_and(|rest| rest == ".rs" || rest.starts_with('/'))
}

/// Every path that begins with `crate` or `super`, or that the crate's root imports, from the root.
fn paths<'a>(code: &'a str, module: &[&'a str]) -> Vec<Vec<&'a str>> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut tokens = Vec::new();
    for piece in code.split_inclusive(|letter| !is_word(letter)) {
        let (word, mark) = piece.split_at(piece.find(|letter| !is_word(letter)).unwrap_or(piece.len()));
        tokens.extend([word, mark.trim()].into_iter().filter(|token| !token.is_empty()));
    }
    // Each open brace, with the module that is written out inside it, if it is one.
    let (mut found, mut braces, mut at) = (Vec::new(), Vec::new(), 0);
    while let Some(token) = tokens.get(at) {
        match (&tokens[..at], *token, tokens.get(at + 1)) {
            (_, "crate" | "super", Some(&":")) | ([.., "use"], ..)
                if module.is_empty() || ["crate", "super"].contains(token) =>
            {
                let here = module.iter().copied().chain(braces.iter().flatten().copied()).collect();
                read_tree(&tokens, &mut at, here, &mut found);
                continue;
            }
            ([.., "mod", name], "{", _) => braces.push(Some(*name)),
            (_, "{", _) => braces.push(None),
            (_, "}", _) => _ = braces.pop(),
            _ => {}
        }
        at += 1;
    }
    found
}

/// Reads `a::b`, or `a::{b, c::{d, e}}`.
fn read_tree<'a>(tokens: &[&'a str], at: &mut usize, mut path: Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    loop {
        *at += 1;
        match tokens[*at - 1] {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            "{" => {
                while tokens[*at] != "}" {
                    read_tree(tokens, at, path.clone(), found);
                    *at += tokens[*at..].iter().take_while(|token| ![",", "}"].contains(token)).count();
                    *at += usize::from(tokens[*at] == ",");
                }
                *at += 1;
                return;
            }
            name => path.push(name),
        }
        if !tokens[*at..].starts_with(&[":", ":"]) {
            return found.push(path);
        }
        *at += 2;
    }
}

/// Takes away each unit that uses nothing that is left. From any that remains, the uses lead into a circle.
fn circle(mut uses: Uses) -> Option<String> {
    while let Some(leaf) = uses.iter().find(|(_, used)| !used.keys().any(|unit| uses.contains_key(unit))) {
        uses.remove(&leaf.0.clone());
    }
    let mut walk = vec![(uses.keys().next()?, "")];
    loop {
        let (next, file) = uses[walk.last()?.0].iter().find(|(unit, _)| uses.contains_key(*unit))?;
        let start = walk.iter().position(|(unit, _)| *unit == next);
        walk.push((next, file));
        if let Some(start) = start {
            let steps = walk[start + 1..].iter().map(|(unit, file)| format!("{file} uses {unit}"));
            return Some(format!("A circle: {}", Vec::from_iter(steps).join(", ")));
        }
    }
}

fn read(root: &Path, folder: &Path, sources: &mut Sources) -> std::io::Result<()> {
    for entry in std::fs::read_dir(root.join(folder))? {
        let path = folder.join(entry?.file_name());
        if root.join(&path).is_dir() {
            read(root, &path, sources)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path.display().to_string(), std::fs::read_to_string(root.join(&path))?);
        }
    }
    Ok(())
}

#[test]
fn the_crate_keeps_to_its_layers() -> std::io::Result<()> {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Path::new(""), &mut sources)?;
    // The build script is a crate of its own.
    sources.retain(|file, _| !file.starts_with("build/"));
    assert!(sources.contains_key("core/fetch/mod.rs"));
    let faults = faults(&sources);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    Ok(())
}

#[test]
fn each_kind_of_fault_is_found() {
    let others = [
        ("lib.rs", "pub use worker::Worker;"),
        ("worker.rs", "use crate::{core::a::A, features::x::X};"),
        ("core/a.rs", "use super::b::{self, B as C};\nmod tests { use super::*; }"),
        ("core/b/mod.rs", ""),
        ("features/x/mod.rs", "use crate::core::a; fn f() { crate::features::y::g() }"),
        ("features/y/mod.rs", ""),
    ];
    for (file, code, fault) in [
        ("core/b/c.rs", "// Not crate::features::x, nor cron.\nuse super::B;", ""),
        ("core/b/c.rs", "use crate::{core::b::B, features::{x::X}};", "core/b/c.rs uses crate::features::x::X"),
        ("core/b/c.rs", "fn f() { scripts::b::A; scripts::x::A }", "core/b/c.rs calls a script of x"),
        ("core/b/c.rs", "struct S { cron_skips: u64 }", "core/b/c.rs names cron"),
        ("core/b/c.rs", "use super::super::a::A;", "A circle: core/a.rs uses core/b, core/b/c.rs uses core/a"),
        ("core/b/c.rs", "use crate::core::{Exported};", "core/b/c.rs uses crate::core::Exported"),
        ("features/y/z.rs", "use crate::Worker;", "features/y/z.rs uses crate::Worker"),
        ("features/y/z.rs", "use crate::features;", "features/y/z.rs uses crate::features"),
        (
            "features/y/z.rs",
            "mod t { use super::super::super::x; }",
            "A circle: features/x/mod.rs uses features/y, features/y/z.rs uses features/x",
        ),
        ("worker/part.rs", "use crate::{Worker};", "A circle: lib.rs uses worker, worker/part.rs uses lib"),
    ] {
        let sources = others.into_iter().chain([(file, code)]).map(|(file, code)| (file.to_owned(), code.to_owned()));
        assert_eq!(faults(&sources.collect()).join("\n"), fault, "{code}");
    }
}
