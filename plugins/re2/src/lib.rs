//! Go's regular expressions. The `regex` crate's syntax is close but not the same: its `\d`, `\w`, `\s` and `\b`
//! are not limited to ASCII, `&&` and `[` mean something within a class, and it takes no stray `{`.

use std::{
    cell::RefCell,
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
};

use regex::{Captures, Regex};

/// How many patterns are kept that no program holds, such as those from parameters.
const RECENT: usize = 64;
const MAX_REPEATS: u32 = 1000;
const SURROGATE: Error = Error::Unsupported("a surrogate in a regular expression");

#[derive(Default)]
struct Cache {
    compiled: HashMap<String, Weak<Regex>>,
    recent: VecDeque<Arc<Regex>>,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Go refuses the pattern too.
    #[error("error parsing regexp: {0}")]
    Invalid(String),
    /// Go takes the pattern, so this must not be read as a failure to match.
    #[error("{0} is unsupported")]
    Unsupported(&'static str),
}

impl From<&str> for Error {
    fn from(why: &str) -> Self {
        Self::Invalid(why.into())
    }
}

/// A pattern is compiled once for as long as someone holds it.
pub fn compile(pattern: &str) -> Result<Arc<Regex>, Error> {
    CACHE.with_borrow_mut(|cache| {
        if let Some(regex) = cache.compiled.get(pattern).and_then(Weak::upgrade) {
            return Ok(regex);
        }
        let translated = Translation { rest: pattern, names: Vec::new() }.run()?;
        let regex = Arc::new(Regex::new(&translated).map_err(|error| match error {
            regex::Error::Syntax(message) if !message.contains("exceed the maximum") => {
                // The crate's message quotes the translation, and ends with the cause.
                Error::from(message.rsplit("error: ").next().unwrap_or_default())
            }
            _ => Error::Unsupported("a regular expression of this size"),
        })?);
        cache.recent.push_front(regex.clone());
        cache.recent.truncate(RECENT);
        cache.compiled.retain(|_, regex| regex.strong_count() > 0);
        cache.compiled.insert(pattern.to_owned(), Arc::downgrade(&regex));
        Ok(regex)
    })
}

/// Replaces each match with the template, in which `$1`, `$name` and `${name}` are groups and `$$` is a dollar sign.
pub fn replace_all(regex: &Regex, text: &str, template: &str) -> String {
    regex.replace_all(text, |groups: &Captures| expand(template, groups)).into_owned()
}

fn expand(mut template: &str, groups: &Captures) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = template.split_once('$') {
        expanded += before;
        let inner = after.strip_prefix('{');
        let start = inner.unwrap_or(after);
        let (name, rest) =
            start.split_at(start.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(start.len()));
        let rest = if inner.is_some() { rest.strip_prefix('}') } else { Some(rest) };
        let Some(rest) = rest.filter(|_| !name.is_empty()) else {
            expanded.push('$');
            template = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let group = match name.parse().ok().filter(|_| name == "0" || !name.starts_with('0')) {
            Some(number) => groups.get(number),
            // Of the groups that share a name, the first that has matched counts.
            None => (0..groups.len()).find_map(|earlier| groups.name(&group_name(name, earlier))),
        };
        expanded += group.map_or("", |group| group.as_str());
        template = rest;
    }
    expanded + template
}

/// The crate takes no name twice, and none that starts with a digit.
fn group_name(name: &str, earlier: usize) -> String {
    format!("_{earlier}.{name}")
}

struct Translation<'a> {
    rest: &'a str,
    /// Of the groups so far.
    names: Vec<&'a str>,
}

type Translated<T = String> = Result<T, Error>;

/// Go limits the product of counts that are nested, as in `(a{100}){100}`.
#[derive(Default)]
struct Repeats {
    /// The largest product so far, in the current group and in each around it.
    largest: u32,
    outer: Vec<u32>,
    /// That of what a count would repeat.
    last: u32,
}

impl Repeats {
    fn note(&mut self, character: char, repetition: Option<&str>) -> Translated<()> {
        self.last = match (repetition, character) {
            (Some(counts), '{') => {
                let count = counts.rsplit(['{', ',', '}']).find(|count| !count.is_empty()).unwrap_or_default();
                self.last.saturating_mul(count.parse().unwrap_or(u32::MAX))
            }
            (Some(_), _) => self.last,
            (_, ')') => std::mem::replace(&mut self.largest, self.outer.pop().unwrap_or_default()).max(1),
            _ => 1,
        };
        self.largest = self.largest.max(self.last);
        if self.last > MAX_REPEATS { Err("invalid repeat count".into()) } else { Ok(()) }
    }

    /// One such as `(?i)` only sets flags.
    fn open(&mut self, group: &str) {
        if !group.is_empty() && !group.ends_with(')') {
            self.outer.push(std::mem::take(&mut self.largest));
        }
    }
}

impl<'a> Translation<'a> {
    fn run(mut self) -> Translated {
        let mut written = String::new();
        let mut has_repeated = false;
        let mut repeats = Repeats::default();
        while let Some(character) = self.next() {
            let repetition = match character {
                '*' | '+' | '?' => Some(character.to_string()),
                '{' => self.counts(),
                _ => None,
            };
            if has_repeated && repetition.is_some() {
                return Err("invalid nested repetition operator".into());
            }
            has_repeated = repetition.is_some();
            repeats.note(character, repetition.as_deref())?;
            written += &match (repetition, character) {
                (Some(repetition), _) => repetition + if self.eat("?") { "?" } else { "" },
                (_, '(') => self.group().inspect(|group| repeats.open(group))?,
                (_, '[') => self.class()?,
                (_, '\\') => self.escape()?,
                (_, ')' | '|' | '^' | '$' | '.') => character.to_string(),
                _ => literal(character),
            };
        }
        Ok(written)
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    /// After `{`. None if no counts follow, and the brace stands for itself.
    fn counts(&mut self) -> Option<String> {
        let length = self.rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b',').count();
        let (counts, rest) = self.rest.split_at(length);
        let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
        let is_count = |text: &str| !text.contains(',') && (text == "0" || !text.starts_with('0'));
        if least.is_empty() || !is_count(least) || !is_count(most) || !rest.starts_with('}') {
            return None;
        }
        self.rest = &rest[1..];
        Some(format!("{{{counts}}}"))
    }

    /// After `(`.
    fn group(&mut self) -> Translated {
        if self.eat("?P<") || self.eat("?<") {
            let is_name =
                |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let name = self.until(">").filter(|name| is_name(name)).ok_or("invalid named capture")?;
            let earlier = self.names.iter().filter(|earlier| **earlier == name).count();
            self.names.push(name);
            return Ok(format!("(?<{}>", group_name(name, earlier)));
        }
        if !self.eat("?") {
            return Ok("(".into());
        }
        let (flags, rest) = self.rest.split_at(self.rest.bytes().take_while(|flag| b"imsU-".contains(flag)).count());
        self.rest = rest;
        match self.next() {
            Some(')') if flags.is_empty() => Ok(String::new()),
            Some(end @ (':' | ')')) if !flags.ends_with('-') => {
                // The crate takes no flag twice.
                let is_last = |&(at, flag): &(usize, char)| flag == '-' || !flags[at + 1..].contains(flag);
                Ok(format!("(?{}{end}", String::from_iter(flags.char_indices().filter(is_last).map(|(_, flag)| flag))))
            }
            _ => Err("invalid or unsupported Perl syntax".into()),
        }
    }

    /// After `[`.
    fn class(&mut self) -> Translated {
        let mut written = String::from(if self.eat("^") { "[^" } else { "[" });
        let mut is_first = true;
        while is_first || !self.eat("]") {
            is_first = false;
            if self.rest.starts_with("[:")
                && let Some(end) = self.rest[2..].find(":]")
            {
                written += &posix_class(&self.rest[2..2 + end])?;
                self.rest = &self.rest[end + 4..];
            } else if self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(is_class_letter)) {
                self.next();
                written += &self.escape()?;
            } else {
                written += &literal(self.class_member()?);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    written += "-";
                    written += &literal(self.class_member()?);
                }
            }
        }
        Ok(written + "]")
    }

    fn class_member(&mut self) -> Translated<char> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escaped_character(),
            character => Ok(character),
        }
    }

    /// After `\`.
    fn escape(&mut self) -> Translated {
        for (letter, meaning) in [
            ("d", "[0-9]"),
            ("D", "[^0-9]"),
            ("s", r"[\t\n\f\r ]"),
            ("S", r"[^\t\n\f\r ]"),
            ("w", "[0-9A-Za-z_]"),
            ("W", "[^0-9A-Za-z_]"),
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
            ("A", r"\A"),
            ("z", r"\z"),
        ] {
            if self.eat(letter) {
                return Ok(meaning.into());
            }
        }
        if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            return Ok(quoted.chars().map(literal).collect());
        }
        let is_negated = self.eat("P");
        if is_negated || self.eat("p") {
            let name = if self.eat("{") { self.until("}").map(String::from) } else { self.next().map(String::from) };
            let name = name.ok_or("invalid character class range")?;
            let letter = if is_negated == name.starts_with('^') { 'p' } else { 'P' };
            return unicode_class(letter, name.strip_prefix('^').unwrap_or(&name));
        }
        self.escaped_character().map(literal)
    }

    /// After `\`.
    fn escaped_character(&mut self) -> Translated<char> {
        const INVALID: &str = "invalid escape sequence";
        let code = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
            match code {
                Some(0xD800..=0xDFFF) => Err(SURROGATE),
                _ => code.and_then(char::from_u32).ok_or(INVALID.into()),
            }
        };
        // A lone digit would be a backreference, which Go has not.
        let octal = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if octal > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal);
            self.rest = rest;
            return code(digits, 8);
        }
        match self.next().ok_or("trailing backslash at end of expression")? {
            'x' if self.eat("{") => code(self.until("}").ok_or(INVALID)?, 16),
            'x' => code(&String::from_iter([self.next().ok_or(INVALID)?, self.next().ok_or(INVALID)?]), 16),
            'a' => Ok('\x07'),
            'f' => Ok('\x0c'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0b'),
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => Ok(other),
            _ => Err(INVALID.into()),
        }
    }
}

fn is_class_letter(letter: char) -> bool {
    "dDsSwWpP".contains(letter)
}

/// Go has general categories and scripts, and none of the crate's other properties.
fn unicode_class(letter: char, name: &str) -> Translated {
    if name == "Cs" {
        return Err(SURROGATE);
    }
    let mut classes = ["gc", "sc"].into_iter().map(|property| format!("\\{letter}{{{property}={name}}}"));
    classes.find(|class| Regex::new(class).is_ok()).ok_or("invalid character class range".into())
}

fn posix_class(name: &str) -> Translated {
    const NAMES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
    let is_known = NAMES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name));
    is_known.then(|| format!("[:{name}:]")).ok_or("invalid character class range".into())
}

fn literal(character: char) -> String {
    if character.is_alphanumeric() { character.into() } else { format!("\\x{{{:x}}}", u32::from(character)) }
}
