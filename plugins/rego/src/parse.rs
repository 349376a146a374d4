//! Parses a module with regorus, after respelling what its parser reads otherwise than OPA's. No line moves.

use std::num::NonZeroU32;

use regorus::unstable::{self as ast, Lexer, Parser, Rule, RuleHead, Source, Token, TokenKind};

use crate::{
    Module, Version,
    error::{CompileError, Location, Phase},
};

/// The name given to each further body of a rule, as in `p[x] { … } { … }`.
pub(crate) const CHAINED: &str = "__chained__";
/// Built-in functions that stand in for `-x` and for parentheses.
pub(crate) const NEGATE: &str = "internal.negate";
pub(crate) const IDENTITY: &str = "internal.identity";

const KEYWORDS: [&str; 10] = ["as", "contains", "default", "else", "every", "if", "in", "not", "some", "with"];
const OPERATORS: [&str; 13] = ["+", "-", "*", "/", "%", "&", "==", "!=", "<", "<=", ">", ">=", "in"];

pub(crate) fn module(module: &Module, version: Version) -> Result<ast::Module, CompileError> {
    let failed = |error: &dyn ToString| parse_error(module.name, &error.to_string());
    let source = |text: String| Source::from_contents(module.name.into(), text).map_err(|error| failed(&error));
    let original = source(module.text.trim_start_matches('\u{feff}').into())?;
    let words = tokens(&original)?;
    let parse = |version, first_statement| {
        let respelt = source(respell(original.contents(), &words, first_statement))?;
        let mut parser = Parser::new(&respelt).map_err(|error| failed(&error))?;
        parser.set_max_col(NonZeroU32::MAX);
        if version == Version::V1 {
            parser.enable_rego_v1().map_err(|error| failed(&error))?;
        }
        parser.parse().map_err(|error| failed(&error)).and_then(check_keywords)
    };
    let other = if version == Version::V0 { Version::V1 } else { Version::V0 };
    // For a fault in a body's first statement, regorus blames the brace. So the error comes from a text with one more.
    let located = |error| parse(version, "true;").err().unwrap_or(error);
    parse(version, "").or_else(|error| parse(other, "").map_err(|_| located(error)))
}

/// In version 0, `p if { … }` would be a rule `p` that is always true, and a rule named `if`. OPA refuses that, and
/// regorus doesn't.
fn check_keywords(module: ast::Module) -> Result<ast::Module, CompileError> {
    let heads = module.policy.iter().filter_map(|rule| match &**rule {
        Rule::Spec { head, bodies, .. } => Some((head, bodies.is_empty())),
        Rule::Default { .. } => None,
    });
    let is_if = |head: &RuleHead| matches!(head, RuleHead::Compr { refr, .. } if refr.span().text() == "if");
    // OPA does read `f(x) if { … }`, `p[1] if { … }` and `p := 1 if { … }` as two rules.
    let needs_body = |head: &RuleHead| match head {
        RuleHead::Compr { assign, .. } => assign.is_none(),
        RuleHead::Set { span, refr, .. } => {
            span.text().strip_prefix(refr.span().text()).is_some_and(|rest| rest.trim_start().starts_with("contains"))
        }
        RuleHead::Func { .. } => false,
    };
    let mut pairs = heads.clone().zip(heads.skip(1));
    match pairs.find(|&((head, has_no_body), (next, _))| has_no_body && needs_body(head) && is_if(next)) {
        Some((_, (RuleHead::Compr { span, .. }, _))) => {
            let cause = "`if` needs version 1 of Rego, or `import future.keywords.if`".into();
            Err(CompileError { phase: Phase::Parse, location: span.into(), cause })
        }
        _ => Ok(module),
    }
}

/// regorus gives its errors only as text: `--> FILE:LINE:COLUMN`, an excerpt, and `error: CAUSE`.
fn parse_error(module: &str, text: &str) -> CompileError {
    let after_name = text.split_once(&format!("{module}:")).map_or("", |(_, rest)| rest);
    let line = after_name.split(':').next().and_then(|line| line.parse().ok()).unwrap_or(1);
    let cause = text.rsplit_once("error: ").map_or(text, |(_, cause)| cause);
    let cause = cause.lines().next().unwrap_or_default().to_owned();
    let phase = if cause.contains("too deep") { Phase::Unsupported } else { Phase::Parse };
    CompileError { phase, location: Location { module: module.into(), line }, cause }
}

struct Word<'a> {
    /// Empty for a string, so that it is never taken for a symbol.
    text: &'a str,
    line: u32,
    start: usize,
    end: usize,
    /// Whether an operand can end with it.
    is_operand: bool,
    /// For an opening bracket, the position of the closing one.
    partner: Option<usize>,
}

fn tokens(source: &Source) -> Result<Vec<Word<'_>>, CompileError> {
    let mut lexer = Lexer::new(source);
    lexer.set_max_col(NonZeroU32::MAX);
    lexer.set_unknown_char_is_symbol(true);
    let mut words: Vec<Word> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    loop {
        let Token(kind, span) = lexer.next_token().map_err(|error| parse_error(source.file(), &error.to_string()))?;
        let (mut start, mut end) = (span.start as usize, span.end as usize);
        let text = match kind {
            TokenKind::Eof => return Ok(words),
            TokenKind::String | TokenKind::RawString => {
                // A string's span leaves out its quotes.
                (start, end) = (start - 1, end + 1);
                ""
            }
            _ => source.contents().get(start..end).unwrap_or_default(),
        };
        let previous = words.last().map_or("", |word| word.text);
        if text == "$" && source.contents()[end..].starts_with(['"', '`']) {
            return Err(CompileError::unsupported(&span, "string interpolation"));
        }
        let is_operand = match kind {
            TokenKind::Symbol => matches!(text, ")" | "]" | "}"),
            _ => previous == "." || !KEYWORDS.contains(&text),
        };
        match text {
            "(" | "[" | "{" | "set(" => open.push(words.len()),
            ")" | "]" | "}" => {
                if let Some(opening) = open.pop() {
                    words[opening].partner = Some(words.len());
                }
            }
            _ => {}
        }
        words.push(Word { text, line: span.line, start, end, is_operand, partner: None });
    }
}

/// An expression that is being read.
#[derive(Clone, Copy, Default)]
struct Expression {
    start: usize,
    has_operator: bool,
}

fn respell(text: &str, words: &[Word], first_statement: &str) -> String {
    // Each edit replaces a number of bytes at an offset.
    let mut edits: Vec<(usize, usize, String)> = Vec::new();
    let mut enclosing = Vec::new();
    let mut expression = Expression::default();
    let mut body_end = None;
    let mut body_keyword = "";
    for (at, word) in words.iter().enumerate().skip(1) {
        let previous = &words[at - 1];
        let is_adjacent = previous.end == word.start;
        let is_infix = OPERATORS.contains(&word.text) && previous.is_operand;
        let is_signed = word.text.len() > 1 && word.text.starts_with('-');
        let starts_line = previous.is_operand && previous.line != word.line && !is_infix && !is_signed;
        if matches!(previous.text, "(" | "[" | "{" | "set(") {
            enclosing.push(expression);
        }
        if matches!(previous.text, "(" | "[" | "{" | ";" | "," | "|" | "=" | ":=" | "not" | "if") || starts_line {
            expression = Expression { start: word.start, has_operator: false };
        }
        expression.has_operator |= is_infix;
        match word.text {
            ")" | "]" | "}" => expression = enclosing.pop().unwrap_or_default(),
            "{" if enclosing.is_empty() && body_end == Some(at - 1) => {
                edits.push((word.start, 0, format!("{CHAINED} {body_keyword} ")));
                body_end = word.partner;
            }
            "{" if enclosing.is_empty() && (previous.is_operand || previous.text == "if") => {
                body_keyword = if previous.text == "if" { "if" } else { "" };
                body_end = word.partner;
            }
            "(" if !(previous.is_operand || previous.text == "contains") || !is_adjacent => {
                // regorus takes `f\n(x)` for a call, and can't index `(x)`.
                if starts_line && !enclosing.is_empty() {
                    edits.push((previous.end, 0, ";".into()));
                }
                if word.partner.is_some_and(|closing| term_end(words, at) > closing) {
                    edits.push((word.start, 0, format!(" {IDENTITY}")));
                }
            }
            // regorus negates all of `-x + 1`.
            "-" if !previous.is_operand && at + 1 < words.len() => {
                edits.push((word.start, 1, format!(" {NEGATE}(")));
                edits.push((words[term_end(words, at + 1)].end, 0, ")".into()));
            }
            // regorus stops after the number in `x -1 * y`.
            _ if is_signed && previous.is_operand => edits.push((word.start + 1, 0, " ".into())),
            // regorus wants a plain term on the left of `=`.
            "=" if expression.has_operator => {
                edits.push((expression.start, 0, format!(" {IDENTITY}(")));
                edits.push((previous.end, 0, ")".into()));
            }
            _ => {}
        }
        if word.partner.is_some() && word.partner == body_end {
            edits.push((word.end, 0, first_statement.into()));
        }
    }
    edits.sort_by_key(|&(offset, length, _)| (offset, length));
    let mut respelt = String::with_capacity(text.len());
    let mut copied = 0;
    for (offset, length, replacement) in edits {
        respelt += text.get(copied..offset).unwrap_or_default();
        respelt += &replacement;
        copied = copied.max(offset + length);
    }
    respelt + text.get(copied..).unwrap_or_default()
}

/// The last word of the term that starts at `first`, with its keys and arguments.
fn term_end(words: &[Word], first: usize) -> usize {
    let mut last = words[first].partner.unwrap_or(first);
    while let Some(next) = words.get(last + 1).filter(|next| next.start == words[last].end) {
        last = match (next.text, next.partner) {
            (".", _) if last + 2 < words.len() => last + 2,
            ("(" | "[", Some(closing)) => closing,
            _ => break,
        };
    }
    last
}
