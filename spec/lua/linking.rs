//! The build script, on made-up files.

use std::collections::BTreeMap;

use crate::link::{Linked, Sources};
use crate::support::{Redis, json};

const SCRIPT: &str = "src/core/a/script.lua";
const FILES: [(&str, &str); 6] = [
    ("src/core/store/keys.rs", "pub const NEVER_SET: &str = own!(\"never\");\npub const DEAD: &str = \"dead\";"),
    ("src/features/f/keys.rs", "pub const MINE: &str = own!(\"mine\");"),
    ("src/features/f/hooks.txt", "# A comment\n\nends kind f/hook\nends * f/hook"),
    ("src/features/f/lua/hook.lua", "local hook = {}\nhook.key = KEY.MINE\nreturn hook"),
    ("src/core/a/count.lua", "local count, n = {}, 0\nfunction count.up() n = n + 1 return n end\nreturn count"),
    (SCRIPT, "local args = arguments [[ ]]\nlocal count = require 'a/count'\nlocal ends = registered 'ends'\n"),
];

/// The script, with more files, or with more lines in those above.
fn link(more: &[(&str, &str)]) -> Result<Linked, String> {
    let mut files: BTreeMap<_, _> = FILES.map(|(path, text)| (path.to_owned(), text.to_owned())).into();
    more.iter().for_each(|(path, text)| *files.entry((*path).to_owned()).or_default() += text);
    Ok(Sources::new(&files)?.link_all()?.remove(0))
}

fn evaluate(text: &str, words: &str) -> String {
    let mut command = redis::cmd("EVAL");
    command.arg(text).arg(words.split(' ').collect::<Vec<_>>()).query(&mut *Redis::new().0.borrow_mut()).unwrap()
}

#[test]
fn a_file_runs_once_in_a_call_and_has_its_keys_and_hooks() {
    let body = "return cjson.encode({count.up(), require('a/count').up(), KEY.DEAD, require(ends.kind).key, ends[1]})";
    let reply = evaluate(&link(&[(SCRIPT, body)]).unwrap().text, "0");
    assert_eq!(reply.parse::<serde_json::Value>().unwrap(), json!([1, 2, "dead", "oxide:v1:mine", "f/hook"]));
}

#[test]
fn a_script_has_only_the_files_that_it_needs() {
    let other =
        [("src/core/a/z.lua", "local args = arguments [[ ]]\nrequire 'a/y'"), ("src/core/a/y.lua", "return {}")];
    let paths: Vec<_> = link(&other).unwrap().starts.into_iter().map(|(_, path)| path).collect();
    assert_eq!(paths, ["src/core/a/count.lua", "src/features/f/lua/hook.lua", SCRIPT]);
}

#[test]
fn arguments_arrive_under_their_names() {
    let text = "local args = arguments [[\n DEAD, rows: [{key: key, ids: [number], on: flag}], -- Why\n name, size?: number, note?\n]]\n\
                return cjson.encode(args)";
    let script = link(&[("src/core/a/first.lua", text)]).unwrap();
    assert_eq!(script.fixed_keys, ["dead", "oxide:v1:never"]);
    let rows = json!([{"key": "k1", "on": true, "ids": [7, 8]}, {"key": "k2", "on": false, "ids": [9]}]);
    let reply = evaluate(&script.text, "2 k1 k2 n 1.5  2 1 2 7 8 0 1 9");
    assert_eq!(reply.parse::<serde_json::Value>().unwrap(), json!({"name": "n", "size": 1.5, "rows": rows}));
}

#[test]
fn a_fault_stops_the_build_and_is_named() {
    let (other, library) = ("src/core/a/other.lua", "src/core/a/b.lua");
    let cases: [(&[(&str, &str)], &str); 15] = [
        (&[(SCRIPT, "require 'a/none'")], "script.lua:4: there is no library a/none"),
        (&[(SCRIPT, "\ncount.down()")], "script.lua:5: src/core/a/count.lua defines no down"),
        (&[(SCRIPT, "return require('a/count').n")], "defines no n"),
        (&[(SCRIPT, "return args.size")], "script.lua:4: there is no argument size"),
        (&[(SCRIPT, "return KEY.OTHER")], "no keys.rs has OTHER"),
        (&[(SCRIPT, "return KEY.MINE")], "the core names MINE"),
        (&[(SCRIPT, "require 'f/hook'")], "the core names f/hook"),
        (&[(SCRIPT, "return registered 'starts'")], "no hooks.txt has the hook starts"),
        (&[("src/features/f/hooks.txt", "\nends other f/none")], "lists f/none"),
        (&[(library, "return {}")], "b.lua: no script requires it"),
        (
            &[(SCRIPT, "require 'a/b'"), (library, "require 'a/c'"), ("src/core/a/c.lua", "require 'a/b'")],
            "one another",
        ),
        (&[("src/core/a/lua/count.lua", "")], "has the same name"),
        (&[("src/features/g/keys.rs", "pub const OURS: &str = own!(\"mine\");")], "OURS repeats MINE"),
        (&[(other, "local args = arguments [[ size: integer ]]")], "other.lua:1: there is no type `integer`"),
        (&[(other, "local args = arguments [[ rows: [{id, id}] ]]")], "`id` comes twice"),
    ];
    for (files, expected) in cases {
        let fault = link(files).err().unwrap_or_default();
        assert!(fault.contains(expected), "{fault:?} lacks {expected:?}");
    }
}
