//! The command line of the container `chaostoolkit`.
//!
//! Old templates run `sh -c SCRIPT`. An experiment's text is never put into that script, where both
//! the shell and Kubernetes' own `$(NAME)` could turn it into code. It goes after the script as
//! positional parameters, which a shell does not parse. Only plain uses of variables go inside.

use serde_json::Value;

use crate::tree;

const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];
const VERBOSE: &str = "--verbose";
const MAX_NESTING: usize = 8;

/// What an experiment changes.
pub(crate) struct Command<'a> {
    pub path: Option<&'a str>,
    /// The template's stay if this is empty.
    pub arguments: Vec<&'a str>,
    pub verbose: bool,
}

impl Command<'_> {
    pub(crate) fn write_into(&self, container: &mut Value) -> Result<(), String> {
        let (mut command, mut args) = (tree::strings(container, "command")?, tree::strings(container, "args")?);
        if self.path.is_none() && self.arguments.is_empty() && !self.verbose {
            return Ok(());
        }
        let mut line = [&command[..], &args[..]].concat();
        if let Some(script) = find_script(&line).filter(|_| !command.is_empty()) {
            let mut parameters = line.split_off(script + 1);
            line[script] = self.rewrite(&line[script], &mut parameters)?;
            line.append(&mut parameters);
            (args, command) = (line.split_off(1), line);
        } else {
            command = self.path.map_or(command, |path| vec![path.into()]);
            if !self.arguments.is_empty() {
                args = self.arguments.iter().map(|argument| argument.to_string()).collect();
            }
            if self.verbose && args.first().is_none_or(|first| first != VERBOSE) {
                args.insert(0, VERBOSE.into());
            }
        }
        (container["command"], container["args"]) = (command.into(), args.into());
        Ok(())
    }

    fn rewrite(&self, script: &str, parameters: &mut Vec<String>) -> Result<String, String> {
        if parameters.is_empty() {
            // This is `$0`, which names the script in the shell's messages.
            parameters.push("chaos".into());
        }
        let mut pieces: Vec<_> = script.split_inclusive(char::is_whitespace).map(str::to_owned).collect();
        let found = pieces.iter().position(|piece| file_name(piece.trim_end()) == "chaos");
        let program = self.path.or(found.map(|at| pieces[at].trim_end())).unwrap_or("chaos");
        let verbose = (self.verbose && self.arguments.first() != Some(&VERBOSE)).then_some(VERBOSE);
        let words = [program].into_iter().chain(verbose).chain(self.arguments.iter().copied());
        let call = words.map(|word| quote(word, parameters)).collect::<Vec<_>>().join(" ");
        if !self.arguments.is_empty() {
            return Ok(format!("exec {call}"));
        }
        let piece = &mut pieces[found.ok_or("its script has no word `chaos` for the path or `--verbose` to change")?];
        *piece = call + &piece[piece.trim_end().len()..];
        Ok(pieces.concat())
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The position of the script, in a line such as `/bin/sh -ec SCRIPT`.
fn find_script(line: &[String]) -> Option<usize> {
    let shell = line.iter().position(|word| SHELLS.contains(&file_name(word)))?;
    let is_flag = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let flag = (shell..line.len()).find(|at| is_flag(&line[*at]))?;
    (flag..line.len()).find(|at| !line[*at].starts_with('-'))
}

/// One word of a script that stands for this text.
fn quote(text: &str, parameters: &mut Vec<String>) -> String {
    let (mut word, mut literal, mut rest) = (String::new(), String::new(), text);
    let mut flush = |word: &mut String, literal: &mut String| {
        if !literal.is_empty() {
            *word += &format!("${{{}}}", parameters.len());
            parameters.push(std::mem::take(literal));
        }
    };
    while !rest.is_empty() {
        let variable = after_variable(rest, 0);
        // `$$` is how Kubernetes writes one `$` that starts nothing.
        let after = variable.or(rest.strip_prefix("$$")).unwrap_or(&rest[rest.ceil_char_boundary(1)..]);
        let piece = &rest[..rest.len() - after.len()];
        if variable.is_some() {
            flush(&mut word, &mut literal);
            word += piece;
        } else {
            literal += piece;
        }
        rest = after;
    }
    flush(&mut word, &mut literal);
    format!("\"{word}\"")
}

/// What follows the `$A`, `${A}`, `${A-WORD}` or `${A:+WORD}` with which the text starts, if it does.
fn after_variable(text: &str, depth: usize) -> Option<&str> {
    let rest = text.strip_prefix('$').filter(|_| depth < MAX_NESTING)?;
    let Some(rest) = rest.strip_prefix('{') else { return after_name(rest) };
    let mut rest = after_name(rest)?;
    if let Some(word) = rest.strip_prefix(':').unwrap_or(rest).strip_prefix(['-', '+']) {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " %+,-./:=@_".contains(c);
        rest = word.trim_start_matches(is_plain);
        while let Some(after) = after_variable(rest, depth + 1) {
            rest = after.trim_start_matches(is_plain);
        }
    }
    rest.strip_prefix('}')
}

fn after_name(text: &str) -> Option<&str> {
    let rest = text.strip_prefix(|c: char| c.is_ascii_alphabetic() || c == '_')?;
    Some(rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_'))
}
