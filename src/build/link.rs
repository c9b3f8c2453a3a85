//! Joins a script with the files that it requires, and refuses a name that nothing defines.

use std::collections::{BTreeMap, BTreeSet};

use super::signature::Signature;

pub const HOOKS: &str = "/hooks.txt";
const OWN_PREFIX: &str = "oxide:v1:";
const ARGUMENTS: &str = "local args = arguments [[";

/// Dragonfly fails a script that touches a key outside `KEYS`, unless this is its first line. Redis reads a comment.
const ALLOW_UNDECLARED_KEYS: &str = "--!df flags=allow-undeclared-keys\n";
/// Each file is a function, which the first `require` replaces with what it returns.
const REQUIRE: &str = "local files local function require(name) local file = files[name] \
                       if type(file) == 'function' then file = file() files[name] = file end return file end files = {\n";

pub struct Key<'a> {
    pub text: String,
    path: &'a str,
}

pub struct Sources<'a> {
    /// By name.
    files: BTreeMap<String, File<'a>>,
    pub keys: BTreeMap<&'a str, Key<'a>>,
    /// Each a hook, a kind and a file's name.
    hooks: Vec<[&'a str; 3]>,
}

struct File<'a> {
    path: &'a str,
    /// Without its comment lines, which are left empty so that the others keep their numbers.
    text: String,
}

pub struct Linked {
    pub folder: String,
    pub stem: String,
    pub text: String,
    /// The line of the text at which each file begins, and its path.
    pub starts: Vec<(usize, String)>,
    pub signature: Signature,
    pub fixed_keys: Vec<String>,
}

impl<'a> Sources<'a> {
    /// From texts by path.
    pub fn new(texts: &'a BTreeMap<String, String>) -> Result<Self, String> {
        let mut sources = Self { files: BTreeMap::new(), keys: BTreeMap::new(), hooks: Vec::new() };
        for (path, text) in texts {
            if path.ends_with(HOOKS) {
                for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
                    let words: Vec<_> = line.split_whitespace().collect();
                    sources.hooks.push(words.try_into().map_err(|_| format!("{path}: `{line}` is not three words"))?);
                }
            } else if let Some(stem) = path.strip_suffix(".lua") {
                let mut parts = stem.rsplit('/').filter(|part| *part != "lua");
                let (stem, folder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
                let lines =
                    text.lines().map(str::trim_start).map(|line| if line.starts_with("--") { "" } else { line });
                let file = File { path, text: lines.flat_map(|line| [line, "\n"]).collect() };
                if let Some(other) = sources.files.insert(format!("{folder}/{stem}"), file) {
                    return Err(format!("{path}: {} has the same name", other.path));
                }
            } else {
                sources.add_keys(path, text)?;
            }
        }
        Ok(sources)
    }

    fn add_keys(&mut self, path: &'a str, text: &'a str) -> Result<(), String> {
        for (name, value) in text.lines().filter_map(|line| line.strip_prefix("pub const ")?.split_once(": &str = ")) {
            let prefix = if value.starts_with("own!") { OWN_PREFIX } else { "" };
            let text = format!("{prefix}{}", value.split('"').nth(1).unwrap_or_default());
            if let Some((other, key)) = self.keys.iter().find(|(other, key)| **other == name || key.text == text) {
                return Err(format!("{path}: {name} repeats {other} of {}", key.path));
            }
            self.keys.insert(name, Key { text, path });
        }
        Ok(())
    }

    pub fn link_all(&self) -> Result<Vec<Linked>, String> {
        let (mut scripts, mut unused) = (Vec::new(), self.files.keys().map(String::as_str).collect::<BTreeSet<_>>());
        for (name, file) in self.files.iter().filter(|(_, file)| file.text.contains(ARGUMENTS)) {
            let mut needed = Vec::new();
            self.gather(name, &mut Vec::new(), &mut needed)?;
            unused.retain(|name| !needed.contains(name));
            scripts.push(self.link(name, file, &needed[1..])?);
        }
        unused.first().map_or(Ok(scripts), |name| Err(format!("{}: no script requires it", self.files[*name].path)))
    }

    /// Adds a file, and all that it may run, to `needed`. `chain` has the files that require it, one by the other.
    fn gather<'s>(&'s self, name: &'s str, chain: &mut Vec<&'s str>, needed: &mut Vec<&'s str>) -> Result<(), String> {
        if chain.contains(&name) {
            return Err(format!("these require one another: {} and {name}", chain.join(", ")));
        } else if needed.contains(&name) {
            return Ok(());
        }
        needed.push(name);
        chain.push(name);
        let file = &self.files[name];
        for (at, required) in quoted_after(&file.text, "require") {
            let other = self.files.get(required).filter(|other| !other.text.contains(ARGUMENTS));
            let other = other.ok_or_else(|| file.fault(at, format!("there is no library {required}")))?;
            file.may_use(at, required, other.path)?;
            self.gather(required, chain, needed)?;
        }
        chain.pop();
        for (at, hook) in quoted_after(&file.text, "registered") {
            for [_, _, registered] in self.registered(hook).map_err(|fault| file.fault(at, fault))? {
                // It runs only once it is called for, so it may itself require this file.
                self.gather(registered, &mut Vec::new(), needed)?;
            }
        }
        Ok(())
    }

    fn registered(&self, hook: &str) -> Result<Vec<[&'a str; 3]>, String> {
        let rows: Vec<_> = self.hooks.iter().copied().filter(|[name, ..]| *name == hook).collect();
        match rows.iter().find(|[.., file]| !self.files.contains_key(*file)) {
            Some([.., file]) => Err(format!("a hooks.txt lists {file}, and there is no such file")),
            None if rows.is_empty() => Err(format!("no hooks.txt has the hook {hook}")),
            None => Ok(rows),
        }
    }

    fn link(&self, name: &str, script: &File, libraries: &[&str]) -> Result<Linked, String> {
        let body = self.expand(script)?;
        let at = script.text.find(ARGUMENTS).unwrap_or_default();
        let (before, rest) = body.split_once(ARGUMENTS).unwrap_or_default();
        let (declared, after) = rest.split_once("]]").ok_or_else(|| script.fault(at, "`]]` is missing"))?;
        let mut signature = Signature::parse(declared).map_err(|fault| script.fault(at, fault))?;
        for (at, used) in names_after(&script.text, "args.") {
            if !signature.fields.iter().any(|field| field.name == used) {
                return Err(script.fault(at, format!("there is no argument {used}")));
            }
        }

        let mut text = if signature.has_only_declared_keys { String::new() } else { ALLOW_UNDECLARED_KEYS.to_owned() };
        if !signature.is_refused_when_full {
            // At maxmemory Redis refuses a script's first write unless that write frees memory, and allows all later
            // ones. Most scripts move jobs on, without which a full Redis could never drain, so they open by deleting a
            // missing key. Redis 7 has a flag for this, but Redis 6.2 and Dragonfly cannot parse the line that carries it.
            text += &format!("redis.call('DEL', '{}')\n", self.key(script, at, "NEVER_SET")?);
            signature.fixed_keys.push("NEVER_SET".into());
        }
        let fixed_keys = signature.fixed_keys.iter().map(|name| self.key(script, at, name).map(str::to_owned));
        let (fixed_keys, mut starts) = (fixed_keys.collect::<Result<_, _>>()?, Vec::new());
        if !libraries.is_empty() {
            text += REQUIRE;
            for (name, file) in libraries.iter().map(|name| (name, &self.files[*name])) {
                text += &format!("['{name}'] = function()\n");
                starts.push((text.lines().count() + 1, file.path.to_owned()));
                text += &(self.expand(file)? + "end,\n");
            }
            text += "}\n";
        }
        starts.push((text.lines().count() + 1, script.path.to_owned()));
        text += &[before, &signature.lua_code(), &"\n".repeat(declared.matches('\n').count()), after].concat();
        let (folder, stem) = name.split_once('/').unwrap_or_default();
        Ok(Linked { folder: folder.into(), stem: stem.into(), text, starts, signature, fixed_keys })
    }

    /// The file's text, with its keys and hooks written out.
    fn expand(&self, file: &File) -> Result<String, String> {
        self.check_members(file)?;
        let mut text = file.text.clone();
        for (at, name) in names_after(&file.text, "KEY.").into_iter().rev() {
            text.replace_range(at..at + "KEY.".len() + name.len(), &format!("'{}'", self.key(file, at, name)?));
        }
        for (_, hook) in quoted_after(&file.text, "registered") {
            let rows = self.registered(hook)?;
            let in_order = rows.iter().filter(|[_, kind, _]| *kind == "*").map(|[.., name]| format!("'{name}', "));
            let by_kind =
                rows.iter().filter(|[_, kind, _]| *kind != "*").map(|[_, kind, name]| format!("{kind} = '{name}', "));
            text = text.replace(
                &format!("registered '{hook}'"),
                &format!("{{{}}}", in_order.chain(by_kind).collect::<String>()),
            );
        }
        // Lua would otherwise grow a library's table step by step, in every call.
        let own = file.own_table().unwrap_or_default();
        let room: String = file.members().map(|member| format!("{member} = nil, ")).collect();
        Ok(text.replacen(&format!("local {own} = {{}}\n"), &format!("local {own} = {{{room}}}\n"), 1))
    }

    fn key(&self, file: &File, at: usize, name: &str) -> Result<&str, String> {
        let key = self.keys.get(name).ok_or_else(|| file.fault(at, format!("no keys.rs has {name}")))?;
        file.may_use(at, name, key.path).map(|()| key.text.as_str())
    }

    /// luacheck does not look inside tables, so it would miss a misspelt function of a library.
    fn check_members(&self, file: &File) -> Result<(), String> {
        let mut tables: Vec<_> = file.own_table().map(|own| (format!("{own}."), file)).into_iter().collect();
        for (_, name) in quoted_after(&file.text, "require") {
            let suffix = format!(" = require '{name}'");
            let aliases = file.text.lines().filter_map(|line| line.strip_prefix("local ")?.strip_suffix(&suffix));
            let uses = aliases.map(|alias| format!("{alias}.")).chain([format!("require('{name}').")]);
            tables.extend(uses.map(|table| (table, &self.files[name])));
        }
        for (table, library) in tables {
            if let Some((at, member)) =
                names_after(&file.text, &table).into_iter().find(|(_, name)| library.members().all(|own| own != *name))
            {
                return Err(file.fault(at, format!("{} defines no {member}", library.path)));
            }
        }
        Ok(())
    }
}

impl File<'_> {
    fn fault(&self, at: usize, fault: impl std::fmt::Display) -> String {
        format!("{}:{}: {fault}", self.path, self.text[..at].matches('\n').count() + 1)
    }

    fn may_use(&self, at: usize, name: &str, path: &str) -> Result<(), String> {
        let is_feature_in_core = self.path.starts_with("src/core/") && !path.starts_with("src/core/");
        if is_feature_in_core {
            Err(self.fault(at, format!("the core names {name}, which is a feature's")))
        } else {
            Ok(())
        }
    }

    /// The name of the table that a library returns.
    fn own_table(&self) -> Option<&str> {
        self.text.lines().last()?.strip_prefix("return ").filter(|_| !self.text.contains(ARGUMENTS))
    }

    fn members(&self) -> impl Iterator<Item = &str> {
        let defined = self.text.lines().filter_map(|line| match line.strip_prefix("function ") {
            Some(function) => function.split('(').next(),
            None => Some(line.split_once(" = ")?.0),
        });
        let names = defined.flat_map(|names| names.split(", ")).filter(|name| !name.contains(['(', '[']));
        names.filter_map(|name| name.strip_prefix(self.own_table()?)?.strip_prefix('.'))
    }
}

/// Where `start` begins a word, each with the name that follows it.
fn names_after<'t>(text: &'t str, start: &str) -> Vec<(usize, &'t str)> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let found =
        text.match_indices(start).filter(|(at, _)| !text[..*at].ends_with(|last| is_in_name(last) || last == '.'));
    found
        .filter_map(|(at, _)| Some((at, text[at + start.len()..].split(|letter| !is_in_name(letter)).next()?)))
        .collect()
}

/// Where `function` is called on a literal, each with that literal.
fn quoted_after<'t>(text: &'t str, function: &str) -> Vec<(usize, &'t str)> {
    let literal =
        |at: usize| text[at + function.len()..].trim_start_matches([' ', '(']).strip_prefix('\'')?.split('\'').next();
    text.match_indices(function).filter_map(|(at, _)| Some((at, literal(at)?))).collect()
}
