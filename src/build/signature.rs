//! What a script takes, as it says in `arguments [[ ... ]]`.
//!
//! Callers give values by name, and only the values travel. Both sides take their order from here: the plain values of
//! a record, and then its lists, each after its length.
//!
//! | Item | The script gets |
//! |---|---|
//! | `owner`, `room: number`, `half: flag` | A string, a number, a boolean |
//! | `working: key` | A string that travels in `KEYS` |
//! | `fields: [text]`, `jobs: [{field, score}]` | A list of strings, a list of tables |
//! | `score?` | Nil, false or an empty list where the caller leaves it out |
//! | `LEASES`, `other_keys: declared` | Nothing. That constant, or the caller's list, is only declared in `KEYS`. |
//! | `@only_declared_keys` | Dragonfly need not lock the whole server for this script |
//! | `@refused_when_full` | A Redis at `maxmemory` refuses it, as it does any push |

use std::iter::Peekable;

#[derive(Default)]
pub struct Signature {
    pub fields: Vec<Argument>,
    pub fixed_keys: Vec<String>,
    pub has_only_declared_keys: bool,
    pub is_refused_when_full: bool,
}

pub struct Argument {
    pub name: String,
    is_optional: bool,
    kind: Kind,
}

enum Kind {
    Text,
    Number,
    Flag,
    Key,
    Declared,
    List(Box<Kind>),
    Record(Vec<Argument>),
}

type Words<'a> = Peekable<std::str::SplitWhitespace<'a>>;

impl Signature {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut spaced = text.lines().filter_map(|line| line.split("--").next()).collect::<Vec<_>>().join(" ");
        for mark in ["?", ":", "[", "]", "{", "}"] {
            spaced = spaced.replace(mark, &format!(" {mark} "));
        }
        let spaced = spaced.replace(',', " ") + " }";
        let (mut signature, mut words) = (Self::default(), spaced.split_whitespace().peekable());
        for field in read_fields(&mut words)? {
            match field.name.as_str() {
                "@only_declared_keys" => signature.has_only_declared_keys = true,
                "@refused_when_full" => signature.is_refused_when_full = true,
                name if name.starts_with('@') => return Err(format!("there is no option {name}")),
                name if name.starts_with(char::is_uppercase) => signature.fixed_keys.push(field.name),
                _ => signature.fields.push(field),
            }
        }
        words.next().map_or(Ok(signature), |_| Err("a `}` closes nothing".into()))
    }

    /// One line of Lua that reads `KEYS` and `ARGV` into `args`. It is written out, as that is faster than any loop over names.
    pub fn lua_code(&self) -> String {
        let read = read_record(&self.fields, "record", 1);
        format!("local args do local _argv, _keys, _a, _k = ARGV, KEYS, 0, 0 {read} args = record end")
    }
}

fn read_fields(words: &mut Words) -> Result<Vec<Argument>, String> {
    let mut fields: Vec<Argument> = Vec::new();
    while let Some(name) = words.next_if(|word| *word != "}") {
        if !name.starts_with(|first: char| first.is_alphabetic() || first == '@') {
            return Err(format!("expected a name, not `{name}`"));
        } else if fields.iter().any(|field| field.name == name) {
            return Err(format!("`{name}` comes twice"));
        }
        let is_optional = words.next_if_eq(&"?").is_some();
        let kind = if words.next_if_eq(&":").is_some() { read_kind(words)? } else { Kind::Text };
        fields.push(Argument { name: name.to_owned(), is_optional, kind });
    }
    fields.sort_by_key(|field| matches!(field.kind, Kind::List(_)));
    words.next().map(|_| fields).ok_or_else(|| "a `}` is missing".into())
}

fn read_kind(words: &mut Words) -> Result<Kind, String> {
    Ok(match words.next().unwrap_or_default() {
        "text" => Kind::Text,
        "number" => Kind::Number,
        "flag" => Kind::Flag,
        "key" => Kind::Key,
        "declared" => Kind::Declared,
        "[" => {
            let item =
                if words.next_if_eq(&"{").is_some() { Kind::Record(read_fields(words)?) } else { read_kind(words)? };
            if matches!(item, Kind::List(_) | Kind::Declared) || words.next() != Some("]") {
                return Err("a list is `[type]` or `[{names}]`".into());
            }
            Kind::List(Box::new(item))
        }
        other => return Err(format!("there is no type `{other}`")),
    })
}

/// How many of `ARGV` and of `KEYS` have been read since the cursors `_a` and `_k` last moved.
#[derive(Default)]
struct Taken(usize, usize);

impl Taken {
    fn value(&mut self, kind: &Kind, is_optional: bool) -> String {
        let (count, list) =
            if matches!(kind, Kind::Key) { (&mut self.1, "_keys[_k") } else { (&mut self.0, "_argv[_a") };
        *count += 1;
        let value = format!("{list}+{count}]");
        match kind {
            Kind::Number if is_optional => format!("{value} ~= '' and {value}+0 or nil"),
            Kind::Number => format!("{value}+0"),
            Kind::Flag => format!("{value} == '1'"),
            _ if is_optional => format!("{value} ~= '' and {value} or nil"),
            _ => value,
        }
    }

    fn move_cursors(&self) -> String {
        let moves = [("_a", self.0), ("_k", self.1)].into_iter().filter(|(_, count)| *count > 0);
        moves.map(|(cursor, count)| format!("{cursor} = {cursor}+{count} ")).collect()
    }
}

fn read_record(fields: &[Argument], record: &str, depth: usize) -> String {
    let (mut taken, mut values, mut lists) = (Taken::default(), String::new(), String::new());
    for Argument { name, is_optional, kind } in fields {
        match kind {
            Kind::Declared => {}
            Kind::List(item) => {
                // With room for one item, which is the usual number.
                values += &format!("{name} = {{nil}}, ");
                let read = read_item(item, &format!("item{depth}"), depth + 1);
                lists += &format!(
                    "_a = _a+1 for i{depth} = 1, _argv[_a] do {read} {record}.{name}[i{depth}] = item{depth} end "
                );
            }
            _ => values += &format!("{name} = {}, ", taken.value(kind, *is_optional)),
        }
    }
    format!("local {record} = {{{values}}} {}{lists}", taken.move_cursors())
}

fn read_item(kind: &Kind, item: &str, depth: usize) -> String {
    if let Kind::Record(fields) = kind {
        return read_record(fields, item, depth);
    }
    let mut taken = Taken::default();
    format!("local {item} = {} {}", taken.value(kind, false), taken.move_cursors())
}

/// The fields as `core/store/script.rs` has them, for callers.
pub fn rust_code(fields: &[Argument]) -> String {
    fn shape(kind: &Kind) -> String {
        match kind {
            Kind::Text | Kind::Number | Kind::Flag => "Shape::Value".into(),
            Kind::Key => "Shape::Key".into(),
            Kind::Declared => "Shape::Declared".into(),
            Kind::List(item) => format!("Shape::List(&{})", shape(item)),
            Kind::Record(fields) => format!("Shape::Record({})", rust_code(fields)),
        }
    }
    let field = |Argument { name, is_optional, kind }: &Argument| {
        format!("Parameter({name:?}, {is_optional}, {}), ", shape(kind))
    };
    format!("&[{}]", fields.iter().map(field).collect::<String>())
}
